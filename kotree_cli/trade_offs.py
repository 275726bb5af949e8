"""A front and a ladder of fidelities in words, for the terminal and the report."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from kotree_cli import text

if TYPE_CHECKING:
    from generator import Best
    from generator.model.comparisons import LevelSummary
    from generator.views.measured import Baseline
    from specs import Spec

LISTED = 20
LEVEL_COLUMNS = "Fidelity", "Results", "CPU for a job", "Agreement", "Status"


def front_table(
    front: "Sequence[Best]", marks: "dict[str, Best]", spec: "Spec", most: int = LISTED
) -> tuple[list[str], list[list[object]]]:
    """A header, and rows for some points spread along the front, with all of those in `marks`."""
    from generator.model.front.choosing import overview

    wanted = [point.params for point in (*marks.values(), *overview(front, spec, most))]
    wanted = [params for at, params in enumerate(wanted) if params not in wanted[:at]][:most]
    is_exact = all(point.is_exact for point in front)
    header = ["", *(goal.text for goal in spec.goal_formulas), *["runs"] * (not is_exact)]
    rows: list[list[object]] = [
        [
            ", ".join(mark for mark, marked in marks.items() if marked.params == point.params),
            *map(estimate, point.goals, point.goal_intervals),
            *[point.count] * (not is_exact),
            *text.shown_setting(spec, point.params).values(),
        ]
        for point in front
        if point.params in wanted
    ]
    return [*header, *spec.space.names], rows


def estimate(value: float, interval: tuple[float, float] | None) -> str:
    if not interval or interval[0] == interval[1]:
        return text.number(value)
    digits = text.digits_for(value, interval, least=3)
    shown, margin = float(f"{value:.{digits}g}"), float(f"{interval[1] - value:.2g}")
    return f"{shown:.{max(digits, 6)}g} ±{margin:g}"


def basis_sentence(front: "Sequence[Best]") -> str:
    if all(point.is_exact for point in front):
        return "No noise has shown, so these figures are exact."
    if not any(any(point.goal_intervals) for point in front) and max(p.count for p in front) < 3:
        return "These figures are unconfirmed: noise is not ruled out, so luck may flatter them."
    return (
        "These figures are estimates, from each setting's own runs and those near it. "
        "A ± gives the 95% interval."
    )


def default_sentence(baseline: "Baseline", front: "Sequence[Best]", spec: "Spec") -> str:
    import numpy as np

    from generator.model.front.choosing import losses_of

    if not (goals := baseline.default.goals):
        return "The default settings have no result yet. To run them: kotree try SPEC"
    gaps = losses_of(front, spec) - np.multiply(goals, spec.goal_signs)
    is_other = np.array([point.params != baseline.params for point in front])
    better = int(np.sum((gaps <= 0).all(axis=1) & (gaps < 0).any(axis=1) & is_other))
    values = text.settings(dict(zip((g.text for g in spec.goal_formulas), goals, strict=True)))
    said = f"The default settings gave {values}, in {text.counted(baseline.default.jobs, 'job')}."
    if not baseline.default.keeps_constraints:
        return f"{said} They break a constraint."
    if not better:
        return f"{said} No point of the front beats them in every goal."
    return f"{said} They are beaten in every goal by {text.counted(better, 'point')} of the front."


def level_rows(levels: "Sequence[LevelSummary]") -> list[list[str]]:
    return [
        [
            text.settings(level.setting),
            f"{level.results:,}",
            "unknown" if level.seconds is None else text.duration(level.seconds),
            "" if level is levels[-1] else _agreement(level.agreement),
            "gives the answer" if level is levels[-1] else level.status,
        ]
        for level in levels
    ]


def _agreement(tau: float | None) -> str:
    return "not known yet" if tau is None else f"{tau:.2f}"
