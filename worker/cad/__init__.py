"""Image analysis on plain arrays: lungs, marks, outlines, measurements."""
