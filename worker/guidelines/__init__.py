"""Published follow-up guidelines as pure rules."""
