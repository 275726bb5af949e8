"""The list of a database's studies."""

from urllib.parse import urlencode

from generator.store.reader import StudyReader, study_names
from generator.views.status import read_state
from kotree_cli.pages import Link, Page, Section, Table
from kotree_cli.reports.daemon import activity
from kotree_cli.reports.quantities import Cell
from kotree_cli.reports.study import aim
from specs import KotreeError

_COLUMNS = ("Study", "Status", "Results", "Best", "Goal")


def index_page(address: str) -> Page:
    rows = [_row(address, name) for name in study_names(address, read_only=True)]
    subtitle = f"This database holds {len(rows):,} {'study' if len(rows) == 1 else 'studies'}."
    return Page("Studies", subtitle, [Section("", [Table(_COLUMNS, rows)])])


def _row(address: str, name: str) -> list[str | float | Link | None]:
    link = Link(name, f"study?{urlencode({'name': name})}")
    try:
        with StudyReader.open(address, name, read_only=True) as stored:
            state, spec = read_state(stored), stored.spec
    except KotreeError as error:
        return [link, str(error), None, None, None]
    # Without a summary, the figures would take a replay, which waits until the study is opened.
    if not (summary := state.saved_summary):
        return [link, activity(state), None if state.outcomes else 0, None, aim(spec)]
    best = Cell(summary.best.goal) if summary.best and not spec.cover else None
    return [link, activity(state), summary.progress.results, best, aim(spec)]
