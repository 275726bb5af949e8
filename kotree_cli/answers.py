"""The answer that `best`, `run` and `emulate` give: the best setting, and what bears on it."""

from dataclasses import asdict, astuple
from typing import TYPE_CHECKING, Any, NamedTuple

from kotree_cli import best_setting, text

if TYPE_CHECKING:
    from generator import Best
    from generator.store.reader import StudyReader
    from generator.views.measured import Baseline, Measured, SweepSummary
    from specs import Spec


_CASES_NAMED = 8


class Remarks(NamedTuple):
    baseline: "Baseline | None"
    sweep: "SweepSummary | None"
    warnings: list[str]

    @classmethod
    def read(cls, stored: "StudyReader", best: "Best", constant: dict[str, float]) -> "Remarks":
        from generator.views import measured
        from specs.errors import printable

        warnings = text.constant_warnings(constant)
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
        return cls(
            measured.read_baseline(stored, best.params), measured.read_sweep(stored), warnings
        )

    def document(self, best: "Best", spec: "Spec") -> dict[str, Any]:
        return best_setting.document(best, spec) | {
            "baseline": self.baseline and asdict(self.baseline),
            "each_case": self.sweep and asdict(self.sweep),
            "warnings": self.warnings,
        }

    def lines(self, best: "Best", spec: "Spec") -> list[str]:
        return [
            *best_setting.lines(best, spec),
            *(_baseline_lines(self.baseline, best, spec) if self.baseline else ()),
            *(_sweep_lines(self.sweep, best, spec) if self.sweep else ()),
            *self.warnings,
        ]


def measured_text(measured: "Measured") -> str:
    jobs = text.counted(measured.jobs, "job")
    if measured.goal is None:
        return (
            f"failed in {jobs}" if measured.failed == measured.jobs else f"no value yet, in {jobs}"
        )
    failures = f", of which {measured.failed:,} failed" if measured.failed else ""
    failures += " (counted with @penalty)" if measured.penalized else ""
    broken = "" if measured.keeps_constraints else "; it breaks a constraint"
    return f"{text.number(measured.goal)}, in {jobs}{failures}{broken}"


def compared_lines(baseline: "Baseline", spec: "Spec", label: str) -> list[str]:
    """What was measured at the default settings, and at the others if they can be compared."""
    rows = [("default settings", measured_text(baseline.default))]
    if baseline.best.jobs:
        rows.append((label, measured_text(baseline.best)))
    cases = baseline.shared_cases
    where = f" on the {text.counted(cases, 'case')} that both have run on" if cases else ""
    return [f"{spec.goal.text}, as measured{where}:", text.aligned(rows)]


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
    lines = [f"{cases} ran once at {where}. {spec.goal.text}: {measured_text(measured)}."]
    if sweep.metrics:
        header = "metric", "mean", "median", "least", "on", "most", "on"
        rows = [[name, *astuple(each)] for name, each in sweep.metrics.items()]
        lines.append(text.tabulated(header, rows))
    if failed := sweep.failed_cases:
        more = f", and {len(failed) - _CASES_NAMED:,} more" * (len(failed) > _CASES_NAMED)
        lines.append(f"It failed on: {printable(', '.join(failed[:_CASES_NAMED]))}{more}.")
    return lines
