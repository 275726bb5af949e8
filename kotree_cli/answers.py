"""The answer that `best`, `run` and `emulate` give: the best setting, and what bears on it."""

from collections.abc import Sequence
from dataclasses import asdict, astuple
from typing import TYPE_CHECKING, Any, NamedTuple

from kotree_cli import best_setting, text, trade_offs

if TYPE_CHECKING:
    from generator import Best
    from generator.model.comparisons import LevelSummary
    from generator.store.reader import StudyReader
    from generator.store.summaries import StudySummary
    from generator.views.measured import Baseline, Measured, SweepSummary
    from specs import Spec


_CASES_NAMED = 8


class Remarks(NamedTuple):
    """All that is said beside the recommended setting."""

    baseline: "Baseline | None"
    sweep: "SweepSummary | None"
    warnings: list[str]
    front: "Sequence[Best]" = ()
    levels: "Sequence[LevelSummary]" = ()

    @classmethod
    def of(cls, summary: "StudySummary") -> "Remarks":
        """The remarks on a study that is not stored, which only its summary can give."""
        warnings = text.constant_warnings(summary.constant_metrics)
        return cls(None, None, warnings, summary.front, summary.levels)

    @classmethod
    def read(cls, stored: "StudyReader", best: "Best", summary: "StudySummary") -> "Remarks":
        from generator.views import measured
        from specs.errors import printable

        warnings = text.constant_warnings(summary.constant_metrics)
        if change := measured.outdating_edit(stored, best):
            warnings.append(
                f"This answer rests on results from before an edit: {printable(change)}. "
                "If they no longer hold: kotree forget --before-edit"
            )
        if failures := measured.failures_before_mending(stored):
            warnings.append(
                f"No job succeeded before the spec's latest edit, and {failures:,} that failed "
                "still count against their settings. To take them out: kotree forget --before-edit"
            )
        baseline, sweep = measured.read_baseline(stored, best.params), measured.read_sweep(stored)
        return cls(baseline, sweep, warnings, summary.front, summary.levels)

    def document(
        self, best: "Best", spec: "Spec", choice: "Choice | None" = None
    ) -> dict[str, Any]:
        found = best_setting.document(best, spec) | {
            "baseline": self.baseline and asdict(self.baseline),
            "each_case": self.sweep and asdict(self.sweep),
            "warnings": self.warnings,
        }
        if self.front:
            points, knee = choice or Choice(self.front, best)
            found["front"] = [
                best_setting.document(point, spec) | {"knee": point.params == knee.params}
                for point in points
            ]
        return found | ({"levels": [*map(asdict, self.levels)]} if self.levels else {})

    def lines(
        self, best: "Best", spec: "Spec", choice: "Choice | None" = None, most: int | None = None
    ) -> list[str]:
        if self.front:
            said = self._front_lines(best, spec, choice, most or trade_offs.LISTED)
        else:
            said = best_setting.lines(best, spec)
            said += _baseline_lines(self.baseline, best, spec) if self.baseline else ()
        said += _sweep_lines(self.sweep, best, spec) if self.sweep else ()
        if self.levels:
            header = [column.lower() for column in trade_offs.LEVEL_COLUMNS]
            said += "Its levels:", text.tabulated(header, trade_offs.level_rows(self.levels))
        return said + self.warnings

    def _front_lines(
        self, best: "Best", spec: "Spec", choice: "Choice | None", most: int
    ) -> list[str]:
        points, knee = choice or Choice(self.front, best)
        marks = {"chosen": best, "knee": knee} if choice else {"knee": knee}
        marks = {mark: point for mark, point in marks.items() if point in points}
        header, rows = trade_offs.front_table(points, marks, spec, most)
        lead = f"The front has {text.counted(len(self.front), 'setting')}"
        lead += f", of which the condition leaves {len(points):,}" * bool(choice)
        lead += f". Here are {len(rows)}, spread along it" * (len(rows) < len(points))
        said = [f"{lead}:", text.tabulated(header, rows), trade_offs.basis_sentence(points)]
        said += best_setting.point_lines(best, spec, "The chosen one" if choice else "The knee")
        if self.baseline:
            said.append(trade_offs.default_sentence(self.baseline, self.front, spec))
        return said


class Choice(NamedTuple):
    """The points of a front that meet a condition, and the knee of the whole."""

    points: "Sequence[Best]"
    knee: "Best"


def goal_names(spec: "Spec") -> str:
    return " and ".join(goal.text for goal in spec.goal_formulas)


def measured_text(measured: "Measured") -> str:
    jobs = text.counted(measured.jobs, "job")
    if measured.goal is None:
        return (
            f"failed in {jobs}" if measured.failed == measured.jobs else f"no value yet, in {jobs}"
        )
    failures = f", of which {measured.failed:,} failed" if measured.failed else ""
    failures += " (counted with @penalty)" if measured.penalized else ""
    broken = "" if measured.keeps_constraints else "; it breaks a constraint"
    values = " and ".join(map(text.number, measured.goals or [measured.goal]))
    return f"{values}, in {jobs}{failures}{broken}"


def compared_lines(baseline: "Baseline", spec: "Spec", label: str) -> list[str]:
    """What was measured at the default settings, and at the others if they can be compared."""
    rows = [("default settings", measured_text(baseline.default))]
    if baseline.best.jobs:
        rows.append((label, measured_text(baseline.best)))
    cases = baseline.shared_cases
    where = f" on the {text.counted(cases, 'case')} that both have run on" if cases else ""
    return [f"{goal_names(spec)}, as measured{where}:", text.aligned(rows)]


def _baseline_lines(baseline: "Baseline", best: "Best", spec: "Spec") -> list[str]:
    from generator.given import sample_cases

    if baseline.is_best:
        return ["These are the default settings. The search has not beaten them."]
    if not baseline.default.jobs:
        return ["The default settings have no result yet. To run them: kotree try SPEC"]
    default = baseline.default
    if gain := best_setting.gain_sentence(best, spec):
        is_sound = default.keeps_constraints and not default.failed
        return (
            [gain] if is_sound else [gain, f"The default settings gave {measured_text(default)}."]
        )
    lines = compared_lines(baseline, spec, "best settings")
    cases = baseline.shared_cases
    if baseline.is_beaten is None:
        where = " on the same cases" if spec.cases else ""
        return [
            *lines,
            f"The best settings have not been run{where}. To compare: kotree try SPEC --best",
        ]
    if not baseline.is_beaten:
        lines.append("The search has not beaten the default settings there.")
    if cases and cases < len(sample_cases(spec)):
        lines.append("To compare them on more cases: kotree try SPEC --best")
    elif baseline.best.jobs == 1 and not best.is_exact:
        lines.append("One result may be luck. For more: kotree try SPEC --best --repeat 10")
    return lines


def _sweep_lines(sweep: "SweepSummary", best: "Best", spec: "Spec") -> list[str]:
    from specs.errors import printable

    measured, where = sweep.measured, "the best settings"
    if sweep.params != best.params:
        where = text.settings(text.shown_setting(spec, sweep.params))
    cases = text.counted(sweep.cases, "case")
    cases = f"All {cases}" if measured.jobs == sweep.cases else f"{measured.jobs:,} of the {cases}"
    lines = [f"{cases} ran once at {where}. {goal_names(spec)}: {measured_text(measured)}."]
    if sweep.metrics:
        header = "metric", "mean", "median", "least", "on", "most", "on"
        rows = [[name, *astuple(each)] for name, each in sweep.metrics.items()]
        lines.append(text.tabulated(header, rows))
    if failed := sweep.failed_cases:
        more = f", and {len(failed) - _CASES_NAMED:,} more" * (len(failed) > _CASES_NAMED)
        lines.append(f"It failed on: {printable(', '.join(failed[:_CASES_NAMED]))}{more}.")
    return lines
