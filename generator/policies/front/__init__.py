"""`auto` for several goals."""

from generator.policies.front.policy import FrontSearch

__all__ = ["FrontSearch"]
