"""What an administrator sees and manages, apart from how it is served."""
