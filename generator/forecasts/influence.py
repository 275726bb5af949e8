"""Whether a forecast can change which jobs are chosen."""

from collections.abc import Collection, Iterator

import numpy as np

from generator.forecasts.bound import Forecasts
from specs import Spec
from specs.arrays import Floats
from specs.expression import Expression, Reference
from specs.spec import NO_CASE

_SAMPLES = 4000


def idle_forecasts(forecasts: Forecasts, given_to_jobs: Collection[str] = ()) -> Iterator[str]:
    """A warning for each that cannot."""
    spec = forecasts.spec
    rng = np.random.default_rng(0)
    params = spec.space.from_unit(rng.random((_SAMPLES, len(spec.space))))
    lookup = spec.lookup(params, np.full(_SAMPLES, NO_CASE))
    formulas = (*spec.constraints, *forecasts.caps)
    constrained = {reference.name for formula in formulas for reference in formula.references}
    used_elsewhere = {
        *given_to_jobs,
        *(n for f in spec.forecasts for n in forecasts.inputs(f.name)),
    }
    for forecast in spec.forecasts:
        name = forecast.name
        if name in constrained or name in used_elsewhere:
            continue
        goals = [g for g in spec.goal_formulas if name in {r.name for r in g.references}]
        if not goals:
            yield f"{name} is in neither the goal nor a constraint, so it cannot affect the ranking"
        elif name not in forecasts.shared:
            if name not in forecasts.live and not np.ptp(
                lookup(Reference(name, None, forecast.place))
            ):
                yield f"{name} is the same for all parameters, so it cannot affect the ranking"
        elif all(_keeps_order(spec, goal, name, params, rng) for goal in goals):
            yield (
                f"{name} is the same for all jobs and only scales or shifts the goal, so it cannot "
                f"affect the ranking; weigh one term by it, as in: error + {name}*cpu_time"
            )


def _keeps_order(
    spec: Spec, formula: Expression, name: str, params: Floats, rng: np.random.Generator
) -> bool:
    """Tries metrics of every size, since no result is at hand."""
    metrics = {r: 10 ** rng.uniform(-9, 9, len(params)) for r in formula.references}
    lookup = spec.lookup(params, np.full(len(params), NO_CASE), metrics.__getitem__)

    def goal(value: float) -> Floats:
        def replaced(reference: Reference) -> Floats:
            return np.full(len(params), value) if reference.name == name else lookup(reference)

        return formula.evaluate(replaced, len(params))

    low, high = goal(3.0), goal(3000.0)
    defined = np.isfinite(low) & np.isfinite(high)
    ordered = high[defined][np.lexsort((high[defined], low[defined]))]
    return bool((np.diff(ordered) >= -1e-9 * np.abs(ordered[1:])).all())
