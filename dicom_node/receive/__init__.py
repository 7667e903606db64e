"""Taking images in, by C-STORE and STOW-RS."""
