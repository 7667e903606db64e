"""A reader's review of a result: the record that it rests on, and the findings that it makes.

Only `click` needs a model, so the node can import all the rest.
"""
