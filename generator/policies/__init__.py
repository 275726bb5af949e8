"""The ways to choose the next jobs, by the names that users give them."""

from generator.policies.annealing import Annealing, SlowAnnealing
from generator.policies.base import Clock, Knowledge, Policy
from generator.policies.evolution import DifferentialEvolution
from generator.policies.ko import ByExpectation, ByExtreme
from generator.policies.random import Random
from generator.policies.samplers import SAMPLERS

POLICIES: dict[str, type[Policy]] = {
    "koe": ByExpectation,
    "kom": ByExtreme,
    "rnd": Random,
    "san": Annealing,
    "san-slow": SlowAnnealing,
    "de": DifferentialEvolution,
}
DEFAULT_POLICY = "koe"

__all__ = ["DEFAULT_POLICY", "POLICIES", "SAMPLERS", "Clock", "Knowledge", "Policy"]
