"""What the project's database holds of an app and its versions."""

import re
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from boinc_bridge.connection import Connection
from boinc_bridge.project import Project

JOB_XML = "job.xml"
OUR_PREFIX = "kotree_"  # of the physical name of each file in our versions


class Target(NamedTuple):
    """The hosts that a version is for."""

    platform: str
    plan_class: str = ""

    @classmethod
    def named(cls, name: str) -> "Target":
        platform, _, plan_class = name.partition("__")
        return cls(platform, plan_class)

    def __str__(self) -> str:
        """As a version's folder is named."""
        return f"{self.platform}__{self.plan_class}" if self.plan_class else self.platform


class Version(NamedTuple):
    target: Target
    number: int  # 102 for 1.02
    is_deprecated: bool
    files: dict[str, str]  # the physical name for each logical one

    @property
    def is_ours(self) -> bool:
        return self.files.get(JOB_XML, "").startswith(OUR_PREFIX)


@dataclass(frozen=True)
class Installed:
    name: str | None  # the app's, as the database spells it; None if there is no such app
    is_deprecated: bool
    least_version: int
    versions: list[Version]  # from the lowest number up
    has_open_work: bool
    platforms: dict[str, bool]  # whether each is deprecated
    live_apps: int  # in the whole project, as is the next
    live_targets: int

    @property
    def current(self) -> dict[Target, Version]:
        """The version that the scheduler sends to each target."""
        return {each.target: each for each in self.versions if not each.is_deprecated}

    def nearest(self, target: Target) -> Version | None:
        """Its current version, or else the newest for its platform."""
        same = (each for each in reversed(self.versions) if each.target.platform == target.platform)
        return self.current.get(target) or next(same, None)


def read_installed(project: Project, app: str) -> Installed:
    with closing(Connection(project)) as database:
        query = "SELECT id, name, deprecated, min_version FROM app WHERE name = %s"
        app_id, name, deprecated, least = next(iter(database.execute(query, app)), (0, None, 0, 0))
        rows = database.execute(
            "SELECT p.name, v.plan_class, v.version_num, v.deprecated, v.xml_doc FROM app_version v"
            " JOIN platform p ON p.id = v.platformid WHERE v.appid = %s ORDER BY v.version_num",
            app_id,
        )
        open_work = "SELECT id FROM workunit WHERE appid = %s AND assimilate_state < 2 LIMIT 1"
        platforms = database.execute("SELECT name, deprecated FROM platform ORDER BY name")
        live_targets = (
            "SELECT COUNT(DISTINCT v.appid, v.platformid, v.plan_class) FROM app_version v"
            " JOIN app a ON a.id = v.appid WHERE NOT v.deprecated AND NOT a.deprecated"
        )
        return Installed(
            name,
            bool(deprecated),
            least,
            [Version(Target(*row[:2]), row[2], bool(row[3]), _files(row[4])) for row in rows],
            bool(database.execute(open_work, app_id)),
            {platform: bool(deprecated) for platform, deprecated in platforms},
            database.execute("SELECT COUNT(*) FROM app WHERE NOT deprecated")[0][0],
            database.execute(live_targets)[0][0],
        )


def _files(document: bytes | None) -> dict[str, str]:
    """Other people's versions need not be well-formed XML."""
    text = (document or b"").decode(errors="replace")
    pairs = re.findall(r"<file_name>(.*?)</file_name>\s*<open_name>(.*?)</open_name>", text)
    return {logical: physical for physical, logical in pairs}
