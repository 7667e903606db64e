"""Scoring marks, outlines and ratings against the radiologists."""
