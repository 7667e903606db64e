"""Sending results to each destination, and alarms to the webhook."""
