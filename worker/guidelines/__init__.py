"""Published follow-up guidelines as pure rules."""

from worker.guidelines.choice import choose_guideline
from worker.guidelines.study import advise

__all__ = ["advise", "choose_guideline"]
