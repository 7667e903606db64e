"""The record of every study: its schema, its states and all SQL."""
