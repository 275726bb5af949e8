"""What a study can seek: one optimum, a map, or a front, and the first or last at full fidelity."""

from generator.model.model import Model
from generator.objectives.base import NewPolicy, Objective, OnePolicy
from generator.objectives.fidelity import Fidelity
from generator.objectives.optimum import Coverage, Optimum
from generator.objectives.pareto import Pareto
from generator.policies.auto import Auto
from generator.policies.base import Policy
from generator.policies.baselines import Random
from specs import InputError, Spec

__all__ = ["Objective", "check_policy", "objective_of"]


def objective_of(model: Model, new_policy: NewPolicy) -> Objective:
    if model.spec.space.is_fidelity.any():
        return Fidelity(model, new_policy, _at_one_fidelity)
    return _at_one_fidelity(model, new_policy)


def check_policy(policy: type[Policy], spec: Spec) -> None:
    if spec.has_front and policy not in (Auto, Random):
        raise InputError(
            f"this policy seeks one optimum, and the spec has {len(spec.goals)} goals; "
            "use the policy auto, or rnd"
        )


def _at_one_fidelity(model: Model, new_policy: NewPolicy) -> OnePolicy:
    kind = Pareto if model.spec.has_front else Coverage if model.spec.cover else Optimum
    return kind(model, new_policy)
