"""Data sets, training and evaluation. Never imported when serving."""
