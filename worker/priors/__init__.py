"""Which earlier scans to use, and the comparison with them."""
