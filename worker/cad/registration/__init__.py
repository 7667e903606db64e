"""Which place, and which nodule, in one scan is which in another."""
