"""A nodule's outline, size, characteristics and growth."""
