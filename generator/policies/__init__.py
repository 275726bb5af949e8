"""The ways to choose the next jobs, by the names that users give them."""

from generator.policies.auto import Auto
from generator.policies.base import Policy
from generator.policies.baselines import Annealing, DifferentialEvolution, Random, SlowAnnealing
from generator.policies.cover import Cover
from generator.policies.ko import ByExpectation, ByExtreme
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
