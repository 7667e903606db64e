"""The lungs, and whatever is large and unexplained in them."""
