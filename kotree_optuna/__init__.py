"""kotree's search as a sampler for Optuna. It needs the `optuna` extra."""

from kotree_optuna.sampler import KotreeSampler

__all__ = ["KotreeSampler"]
