"""Noticing that a study's jobs stay unsent, and finding the likely cause."""

import math
from collections.abc import Collection, Iterable

from boinc_bridge import copies
from boinc_bridge.connection import Connection
from boinc_bridge.project import Project
from boinc_bridge.scheduler_log import Request
from boinc_bridge.traffic import Traffic

# How long jobs wait before that is reported. _LATE applies while hosts are busy with this study's
# jobs or our other studies', and _DAY to a project that no host asks for work.
_SOON, _LATE, _DAY = 900, 6 * 3600, 86400
_FEWEST_REQUESTS = 3


class UnsentWatch:
    """Counts the requests that have passed a study's queue by since a job last left it."""

    def __init__(self, project: Project, database: Connection, app: int, traffic: Traffic) -> None:
        self._project, self._database, self._app, self._traffic = project, database, app, traffic
        self._since = math.inf  # from when jobs have waited, and none has left
        self._last_sent = -math.inf
        self._served = self._refused = 0
        self._has_jobs_on_hosts = False

    def add(
        self,
        news: Iterable[copies.Copy],
        open_copies: Collection[copies.Copy],
        requests: Iterable[Request],
    ) -> None:
        """Takes in a tick's news. `requests` are the new ones for work that the app could do."""
        self._last_sent = max((self._last_sent, *(copy.sent_time for copy in news)))
        self._traffic.note_sent(self._app, self._last_sent)
        made = [copy.create_time for copy in open_copies if copy.server_state <= copies.UNSENT]
        self._has_jobs_on_hosts = len(made) < len(open_copies)
        since = max(min(made, default=math.inf) or math.inf, self._last_sent)
        if since != self._since:
            self._since, self._served, self._refused = since, 0, 0
        for request in requests:
            if request.time > since:
                self._served += request.count > 0
                self._refused += request.count == 0

    def problem(self, waiting: int, now: float) -> str | None:
        """Why no job leaves, if that is overdue. `waiting` includes jobs with no copies yet."""
        if not waiting:
            return None
        if copies.earliest_transition(self._database) < now - _SOON:
            return (
                "the transitioner is over 15 minutes behind, and no job leaves without it; "
                "check that it is running"
            )
        waited = now - self._since
        cause = self._cause(waited, now) if waited >= _SOON else None
        if not cause:
            return None
        return f"none has left for {waited / 60:,.0f} minutes, since {cause}"

    def _cause(self, waited: float, now: float) -> str | None:
        if not copies.plan_classes(self._database, self._app):
            return "the app is deprecated or has no current version"
        all_apps = any(feeder.has("allapps") for feeder in self._project.commands_for("feeder"))
        in_line = [
            when
            for app, when in self._traffic.last_sent.items()
            if app == self._app or not all_apps
        ]
        line_moves = max(in_line) > max(now - _SOON, self._since)
        if (line_moves or self._has_jobs_on_hosts) and waited < _LATE:
            return None
        if self._served + self._refused < _FEWEST_REQUESTS:
            if waited < _DAY or self._has_jobs_on_hosts:
                return None
            return (
                "no log_*/scheduler.log shows hosts asking for such work; check that the scheduler "
                "can be reached, and that hosts are attached"
            )
        if self._served > self._refused and not all_apps:
            return (
                f"{self._served} requests got other jobs, which are ahead in the feeder; "
                "give the feeder --allapps, or look at those jobs' priority"
            )
        if self._served:
            return (
                f"{self._served} requests got other jobs; look at those jobs' priority, and at "
                "the app's weight and platforms, its beta flag and volunteers' choice of apps"
            )
        return (
            f"{self._refused} requests got no work at all; check that the feeder is running, and "
            "that hosts suit the app's platforms and the jobs' memory, disk and deadline"
        )
