"""The daemon's queries to BOINC's database. Each uses an index, and a test checks that."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from boinc_bridge.connection import Connection, chunks
from generator.fleet import Build
from specs import InputError
from specs.errors import suggest

_HOSTS_PER_QUERY = 20_000

CANCELLED = 16  # a bit of workunit.error_mask


class App(NamedTuple):
    id: int
    deprecated: int
    target_nresults: int  # above 1 under adaptive replication


class WorkUnit(NamedTuple):
    id: int
    name: str
    canonical_resultid: int
    error_mask: int
    assimilate_state: int
    file_delete_state: int
    rsc_fpops_est: float
    rsc_fpops_bound: float
    delay_bound: int
    min_quorum: int
    batch: int
    rsc_memory_bound: float
    rsc_disk_bound: float


class Result(NamedTuple):
    id: int
    workunitid: int
    outcome: int
    exit_status: int
    hostid: int
    userid: int
    cpu_time: float
    elapsed_time: float
    xml_doc_in: bytes | None
    stderr_out: bytes | None
    validate_state: int
    app_version_num: int
    app_version_id: int
    flops_estimate: float  # the peak speed of what it was given
    peak_working_set_size: float
    peak_disk_usage: float
    p_fpops: float | None


_IS_BAR = "outcome = 5 AND sent_time = 0 AND userid > 0"
_WORK_UNITS = f"SELECT {', '.join(WorkUnit._fields)} FROM workunit"
_RESULTS = (
    f"SELECT {', '.join(f'r.{name}' for name in Result._fields[:-1])}, h.p_fpops"
    " FROM result r LEFT JOIN host h ON h.id = r.hostid"
)


class BoincDatabase(Connection):
    def app(self, name: str) -> App | None:
        rows = self.execute(f"SELECT {', '.join(App._fields)} FROM app WHERE name = %s", name)
        return App(*rows[0]) if rows else None

    def app_id(self, name: str) -> int:
        app = self.app(name)
        if app is None:
            raise InputError(f"the project has no app '{name}'{suggest(name, self.app_names())}")
        return app.id

    def app_names(self) -> list[str]:
        return [name for (name,) in self.execute("SELECT name FROM app ORDER BY name")]

    def builds(self, app: int) -> list[Build]:
        """The newest for each platform and plan class, which are those that hosts get."""
        query = (
            "SELECT id, version_num, plan_class, platformid, pfc_n, pfc_avg FROM app_version"
            " WHERE appid = %s AND deprecated = 0 ORDER BY version_num"
        )
        newest = {
            (platform, plan_class): Build(build, version, not plan_class, int(results), ratio)
            for build, version, plan_class, platform, results, ratio in self.execute(query, app)
        }
        return list(newest.values())

    def work_units_named(self, names: Collection[str]) -> list[WorkUnit]:
        return [WorkUnit(*row) for row in self.for_keys(f"{_WORK_UNITS} WHERE name IN %s", names)]

    def names_between(self, first: str, last: str) -> list[str]:
        query = "SELECT name FROM workunit WHERE name BETWEEN %s AND %s"
        return [name for (name,) in self.execute(query, first, last)]

    def work_units(self, ids: Collection[int]) -> list[WorkUnit]:
        return [WorkUnit(*row) for row in self.for_keys(f"{_WORK_UNITS} WHERE id IN %s", ids)]

    def ready_work_units(
        self, app: int, mark: str, limit: int, excepted: Collection[int]
    ) -> list[WorkUnit]:
        """Those waiting for an assimilator, with `mark` in their name."""
        query = (
            f"{_WORK_UNITS} WHERE appid = %s AND assimilate_state = 1 AND LOCATE(%s, name)"
            " AND id + 0 NOT IN %s LIMIT %s"
        )
        return [WorkUnit(*row) for row in self.execute(query, app, mark, [0, *excepted], limit)]

    def highest_number_after(self, start: str) -> int | None:
        """The highest job id in the work units' names that begin with `start`, from the index."""
        query = (
            "SELECT MAX(CAST(SUBSTRING_INDEX(SUBSTRING(name, %s), '-', -1) AS UNSIGNED))"
            " FROM workunit WHERE name BETWEEN %s AND %s"
        )
        highest = self.execute(query, len(start) + 1, f"{start}0", f"{start}c")[0][0]
        return None if highest is None else int(highest)

    def files_in_use(self, app: int, mark: str) -> Iterator[tuple[str, bytes]]:
        """The output template and the job's XML, of each unit that may yet be sent to a host."""
        query = (
            "SELECT id FROM workunit WHERE appid = %s AND assimilate_state = 0 AND LOCATE(%s, name)"
        )
        for ids in chunks([unit for (unit,) in self.execute(query, app, mark)]):
            yield from self.execute(
                "SELECT result_template_file, xml_doc FROM workunit WHERE id IN %s", ids
            )

    def results(self, work_units: Collection[int]) -> dict[int, list[Result]]:
        found = defaultdict(list)
        for row in self.for_keys(f"{_RESULTS} WHERE r.workunitid IN %s ORDER BY r.id", work_units):
            found[row[1]].append(Result(*row))
        return found

    def expanded(self, work_units: Collection[int]) -> set[int]:
        """Those for which the transitioner has made results."""
        query = f"SELECT workunitid FROM result WHERE workunitid IN %s AND NOT ({_IS_BAR})"
        return {work_unit for (work_unit,) in self.for_keys(query, work_units)}

    def hosts_seen_since(self, time: float) -> list[tuple[Any, ...]]:
        """Each one's speed, cores and available fraction."""
        return list(self._hosts("p_fpops, p_ncpus, on_frac * active_frac", time))

    def some_users_since(self, time: float, enough: int) -> set[int]:
        """Those whose hosts have been in touch, or at least `enough` of them."""
        users = set()
        for (user,) in self._hosts("DISTINCT userid", time):
            users.add(user)
            if len(users) >= enough:
                break
        return users

    def bar(self, app: int, barred: Collection[tuple[WorkUnit, int]]) -> None:
        """Keeps each unit from that user, under <one_result_per_user_per_wu>.

        The user is entered as having a result of it that was not needed. Its name ends in no
        number, so it cannot clash with one that the transitioner makes.
        """
        for unit, user in barred:
            self.execute(
                "INSERT IGNORE INTO result (name, create_time, workunitid, appid, batch, userid,"
                " server_state, outcome) VALUES (%s, UNIX_TIMESTAMP(), %s, %s, %s, %s, 5, 5)",
                *(f"{unit.name}_not{user}", unit.id, app, unit.batch, user),
            )

    def allow_for_guess(self, work_units: Collection[int], patience: int) -> None:
        """Keeps their results out of hosts' and versions' speeds, and awaits each that long.

        They earn credit as usual.
        """
        update = "UPDATE result SET {} WHERE workunitid IN %s AND {}"
        self.for_keys(update.format("runtime_outlier = 1", "NOT runtime_outlier"), work_units)
        later = f"report_deadline = GREATEST(report_deadline, sent_time + {patience})"
        self.for_keys(update.format(later, "server_state + 0 = 4"), work_units)

    def lift_bars(self, work_units: Collection[int]) -> None:
        self.for_keys(f"DELETE FROM result WHERE workunitid IN %s AND {_IS_BAR}", work_units)

    def mark_assimilated(self, work_units: Collection[WorkUnit]) -> None:
        """Marks them done, except a failed one that got a canonical result since we read it."""
        # Without transition_time, BOINC never deletes the files.
        update = (
            "UPDATE workunit SET assimilate_state = 2, transition_time = UNIX_TIMESTAMP()"
            " WHERE id IN %s AND assimilate_state = 1"
        )
        self.for_keys(update, [unit.id for unit in work_units if unit.canonical_resultid])
        failed = [unit.id for unit in work_units if not unit.canonical_resultid]
        self.for_keys(f"{update} AND canonical_resultid = 0", failed)

    def cancel_unsent(self, work_units: Collection[int]) -> None:
        """Cancels those of which no copy was sent. For the others, it would abort hosts' work."""
        for ids in chunks(work_units):
            self.execute("START TRANSACTION")
            query = "SELECT workunitid, sent_time FROM result WHERE workunitid IN %s FOR UPDATE"
            unsent = set(ids) - {unit for unit, sent in self.execute(query, ids) if sent}
            self.for_keys(
                "UPDATE result SET server_state = 5, outcome = 5"
                " WHERE workunitid IN %s AND server_state <= 2",
                unsent,
            )
            self.for_keys(
                f"UPDATE workunit SET error_mask = error_mask | {CANCELLED},"
                " transition_time = UNIX_TIMESTAMP() WHERE id IN %s",
                unsent,
            )
            self.execute("COMMIT")

    def _hosts(self, columns: str, seen_since: float) -> Iterator[tuple[Any, ...]]:
        """The hosts seen since then, read a page of ids at a time, from the newest page back."""
        query = f"SELECT {columns} FROM host WHERE id > %s AND id <= %s AND rpc_time >= %s"
        last = int(self.execute("SELECT MAX(id) FROM host")[0][0] or 0)
        for end in range(last, 0, -_HOSTS_PER_QUERY):
            yield from self.execute(query, end - _HOSTS_PER_QUERY, end, seen_since)
