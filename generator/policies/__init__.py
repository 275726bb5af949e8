"""The ways to choose the next jobs, by the names that users give them."""

from generator.policies.auto import Auto
from generator.policies.base import Policy
from generator.policies.baselines import Annealing, DifferentialEvolution, Random, SlowAnnealing
from generator.policies.ko import ByExpectation, ByExtreme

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
