"""What the doctor reads from BOINC's database. A large table is only sampled, by an index."""

import re
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from boinc_bridge.connection import BoincDatabaseError, Connection
from boinc_bridge.copies import CLIENT_ERROR, SUCCESS
from boinc_bridge.options import Options
from boinc_bridge.project import Project

_HOSTS, _RESULTS = 1000, 200  # how many of the newest are looked at
_FILE_TOO_BIG = "<error_code>-131"
# 1.4 keeps a client's version in host.serialnum, and 1.6 in host.misc.
_CLIENT = re.compile(r'(?:\[BOINC\||"client_version": ")(\d{1,4})\.(\d{1,4})\.(\d{1,4})')


class App(NamedTuple):
    id: int
    name: str
    create_time: int
    deprecated: int
    min_version: int
    weight: float
    beta: int
    target_nresults: int
    homogeneous_redundancy: int
    n_size_classes: int  # under <batch_accel>, whether the app is accelerated


class Version(NamedTuple):
    appid: int
    version_num: int
    platformid: int
    plan_class: str
    pfc_n: float
    pfc_avg: float


class Host(NamedTuple):
    user: int
    last_contact: int
    client: tuple[int, ...]  # its version, if known


class Result(NamedTuple):
    succeeded: bool
    elapsed: float
    limits_exceeded: bytes | None  # its output template, if an output was too big


class Batch(NamedTuple):
    user_id: int
    name: str
    state: int


@dataclass
class Tables:
    apps: list[App]
    app: App | None  # the study's
    versions: list[Version]  # of every app, those that hosts can get
    hosts: list[Host]
    results: list[Result] = field(default_factory=list)  # the app's, that hosts have reported
    batch: Batch | None = None

    def versions_of(self, app: App) -> list[Version]:
        return [version for version in self.versions if version.appid == app.id]


def read_tables(project: Project, name: str, batch: int, options: Options) -> Tables:
    with closing(Connection(project)) as database:
        rows = database.execute(f"SELECT {', '.join(App._fields)} FROM app ORDER BY name")
        apps = [App(*row) for row in rows]
        app = next((each for each in apps if each.name.casefold() == name.casefold()), None)
        tables = Tables(apps, app, _versions(database, apps), _hosts(database))
        if not options.watch:
            database.execute("UPDATE workunit SET assimilate_state = assimilate_state WHERE id = 0")
        # The daemon itself needs neither this index nor the right to read the table of batches.
        with suppress(BoincDatabaseError):
            tables.results = _results(database, app) if app else []
        with suppress(BoincDatabaseError):
            query = f"SELECT {', '.join(Batch._fields)} FROM batch WHERE id = %s"
            for row in database.execute(query, batch) if batch else ():
                tables.batch = Batch(*row)
        return tables


def _versions(database: Connection, apps: list[App]) -> list[Version]:
    """The newest of each platform and plan class."""
    least = {app.id: app.min_version for app in apps}
    query = f"SELECT {', '.join(Version._fields)} FROM app_version WHERE NOT deprecated"
    versions = (Version(*row) for row in database.execute(f"{query} ORDER BY version_num"))
    newest = {(each.appid, each.platformid, each.plan_class): each for each in versions}
    return [each for each in newest.values() if each.version_num >= least.get(each.appid, 0)]


def _hosts(database: Connection) -> list[Host]:
    has_misc = database.execute("SHOW COLUMNS FROM host LIKE 'misc'")
    client = "CONCAT_WS(' ', serialnum, LEFT(misc, 80))" if has_misc else "serialnum"
    query = f"SELECT userid, rpc_time, {client} FROM host ORDER BY id DESC LIMIT {_HOSTS}"
    hosts = []
    for user, last_contact, text in database.execute(query):
        match = _CLIENT.search(text or "")
        hosts.append(Host(user, last_contact, tuple(map(int, match.groups())) if match else ()))
    return hosts


def _results(database: Connection, app: App) -> list[Result]:
    query = (
        "SELECT outcome, elapsed_time, IF(outcome = 3 AND LOCATE(%s, stderr_out), xml_doc_in, NULL)"
        " FROM result FORCE INDEX (res_app_state) WHERE appid = %s AND server_state = 5"
        f" ORDER BY id DESC LIMIT {_RESULTS}"
    )
    rows = database.execute(query, _FILE_TOO_BIG, app.id)
    reported = (SUCCESS, CLIENT_ERROR)
    return [Result(outcome == SUCCESS, *rest) for outcome, *rest in rows if outcome in reported]
