"""`auto`: local searches in several niches, each with a mix of moves that adapts."""

from generator.policies.auto.policy import Auto

__all__ = ["Auto"]
