"""What `best` and `run` say about the best setting, beside the setting itself."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple

from kotree_cli import text

if TYPE_CHECKING:
    from generator import Best
    from generator.store.reader import StudyReader
    from generator.views.measured import Baseline, Measured
    from specs import Spec


class Remarks(NamedTuple):
    baseline: "Baseline | None"
    warnings: list[str]

    @classmethod
    def read(cls, stored: "StudyReader", best: "Best", constant: dict[str, float]) -> "Remarks":
        from generator.views.measured import failures_before_mending, outdating_edit, read_baseline
        from specs.errors import printable

        warnings = text.constant_warnings(constant)
        if change := outdating_edit(stored, best):
            warnings.append(
                f"This answer rests on results from before an edit: {printable(change)}. "
                "If they no longer hold: kotree forget --before-edit"
            )
        if failures := failures_before_mending(stored):
            warnings.append(
                f"No job succeeded before the spec's latest edit, and {failures:,} that failed "
                "still count against their settings. To take them out: kotree forget --before-edit"
            )
        return cls(read_baseline(stored, best.params), warnings)

    def document(self) -> dict[str, Any]:
        return {"baseline": self.baseline and asdict(self.baseline), "warnings": self.warnings}

    def lines(self, best: "Best", spec: "Spec") -> list[str]:
        compared = _baseline_lines(self.baseline, best, spec) if self.baseline else []
        return [*compared, *self.warnings]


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
    elif baseline.best.jobs == 1 and best.interval != (best.goal, best.goal):
        lines.append("One result may be luck. For more: kotree try SPEC --best --repeat 10")
    return lines
