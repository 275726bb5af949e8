"""The ways to choose the next jobs, by the names that users give them."""

from generator.policies.annealing import Annealing, SlowAnnealing
from generator.policies.auto import Auto
from generator.policies.base import Clock, Knowledge, Policy, Results
from generator.policies.cover import Cover
from generator.policies.evolution import DifferentialEvolution
from generator.policies.ko import ByExpectation, ByExtreme
from generator.policies.random import Random
from generator.policies.samplers import SAMPLERS
from specs import Spec

POLICIES: dict[str, type[Policy]] = {
    "auto": Auto,
    "koe": ByExpectation,
    "kom": ByExtreme,
    "rnd": Random,
    "san": Annealing,
    "san-slow": SlowAnnealing,
    "de": DifferentialEvolution,
}
DEFAULT_POLICY = "auto"


def for_goal(policy: type[Policy], spec: Spec) -> type[Policy]:
    """A goal to cover has no optimum to seek. `rnd` stays as it is, to compare against."""
    return Cover if spec.cover and policy is not Random else policy


__all__ = [
    "DEFAULT_POLICY",
    "POLICIES",
    "SAMPLERS",
    "Clock",
    "Knowledge",
    "Policy",
    "Results",
    "for_goal",
]
