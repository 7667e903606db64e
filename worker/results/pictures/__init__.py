"""The pictures of a result, and the summary pages that lay them out."""
