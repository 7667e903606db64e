"""The files that the node keeps: their writing, retention and backup."""
