"""A reader's review of a result: the saved work, its draft, its images and its signature."""
