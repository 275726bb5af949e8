"""Which edits to a spec leave the meaning of its stored results alone."""

from specs import InputError, Spec


def check_change(old: Spec, new: Spec, study: str) -> None:
    """Results are stored as raw values, so ranges, the goal and the like may change freely."""
    if reason := _conflict(old, new):
        raise InputError(
            f"the study '{study}' was made with another spec: {reason}. "
            "Undo that, or start a new study with --study NAME"
        )


def _conflict(old: Spec, new: Spec) -> str | None:
    if old.space.names != new.space.names:
        return f"its parameters are {', '.join(old.space.names)}"
    for before, after in zip(old.space, new.space, strict=True):
        if before.kind != after.kind or (after.log and not before.log and before.low <= 0):
            return f"{before.name} is {before.kind} there, from {before.low:g}"
        if after.choices[: len(before.choices)] != before.choices:
            return f"the choices of {before.name} must begin with {' '.join(before.choices)}"
    if old.metric_names != new.metric_names:
        return f"its metrics are {', '.join(old.metric_names) or 'none'}"
    if not old.cases or not new.cases:
        return None if old.cases is new.cases else "one has @cases and the other has not"
    before_table, after_table = old.cases.table, new.cases.table
    shared = [name for name in before_table.columns if after_table.find(name)]
    if not shared or any(
        after_table.text(name)[: len(before_table)] != before_table.text(name) for name in shared
    ):
        return "its cases differ, and new ones can only be added at the end of the table"
    return None
