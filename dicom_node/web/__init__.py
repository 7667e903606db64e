"""Everything on the web port."""
