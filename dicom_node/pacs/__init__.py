"""Sending results to the hospital's systems."""
