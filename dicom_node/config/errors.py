"""The one error that the command line prints as a plain line."""


class UserError(Exception):
    """Something an administrator can put right; the message says what."""
