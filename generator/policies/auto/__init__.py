"""`auto`: local searches in several niches, each with a mix of samplers that adapts."""

from generator.policies.auto.policy import Auto

__all__ = ["Auto"]
