"""Published follow-up guidelines as pure rules."""

from worker.guidelines.study import advise

__all__ = ["advise"]
