"""Threads, child processes and ports."""
