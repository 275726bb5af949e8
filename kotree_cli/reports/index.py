"""The list of a database's studies."""

from collections.abc import Callable
from urllib.parse import urlencode

from generator.store.reader import StudyReader, study_names
from generator.store.summaries import StudySummary
from generator.views.status import StudyState, read_state
from kotree_cli.pages import Link, Notice, Page, Remarked, Section, Table, TableCell
from kotree_cli.reports.standing import activity, best_goal, last_result, warnings
from kotree_cli.reports.study import aim
from specs import KotreeError

_COLUMNS = ("Study", "Status", "Results", "Best", "Goal", "Last result")
_PENDING = "recounting…"

# Gives None while the study's results are being replayed.
FindSummary = Callable[[StudyReader, StudyState], StudySummary | None]


def index_page(address: str, find_summary: FindSummary) -> Page:
    rows = [_row(address, name, find_summary) for name in study_names(address, read_only=True)]
    subtitle = f"This database holds {len(rows):,} {'study' if len(rows) == 1 else 'studies'}."
    return Page("Studies", subtitle, [Section("", [Table(_COLUMNS, rows, stacks=True)])])


def _row(address: str, name: str, find_summary: FindSummary) -> list[TableCell]:
    link = Link(name, f"study?{urlencode({'name': name})}")
    try:
        with StudyReader.open(address, name, read_only=True) as stored:
            state, spec = read_state(stored), stored.spec
            summary = find_summary(stored, state)
    except KotreeError as error:
        return [link, Remarked("Unreadable", [Notice(str(error))]), None, None, None, None]
    results: TableCell = _PENDING
    best: TableCell = _PENDING
    if summary:
        value, sureness = best_goal(summary.best)
        results, best = summary.progress.results, Remarked(value, [sureness] if sureness else [])
        if summary.front:
            best = f"a front of {len(summary.front):,}"
    status = Remarked(activity(state), [Notice(warning) for warning in warnings(state)])
    best = "none sought" if spec.cover else best
    return [link, status, results, best, aim(spec), last_result(state) or "none yet"]
