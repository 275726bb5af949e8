"""What a project lacks for a spec. Making a plan changes nothing."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape

from boinc_bridge import runner
from boinc_bridge.project import Project
from boinc_bridge.setup import fitness
from boinc_bridge.setup.builds import RUNNER, Build, Builder
from boinc_bridge.setup.config import Config
from boinc_bridge.setup.daemon_line import DaemonLine, DaemonRequest
from boinc_bridge.setup.installed import Installed, Target, read_installed
from boinc_bridge.setup.job_templates import new_templates, plain_outputs, template_paths
from boinc_bridge.setup.launch import launch_of
from boinc_bridge.setup.platforms import has_shell
from boinc_bridge.setup.signing import Signer
from boinc_bridge.setup.sources import Named, Sources, from_options, remembered
from boinc_bridge.setup.xml_edit import Document
from generator.store import versions
from specs import InputError, Spec, load_spec

HOME = "kotree_setup"  # in the project: what setup remembers, files to sign, and backups
# A stock feeder exits if it finds more of either.
_MOST_APPS, _MOST_TARGETS = 10, 99
_FIRST_VERSION = 100
_ELSE = 'give the spec another @application, or see "An app that you have" in docs/boinc.md'


class Edit(NamedTuple):
    path: Path
    old: bytes | None
    new: bytes


@dataclass(frozen=True)
class Plan:
    project: Project
    app: str
    installed: Installed
    new_platforms: dict[str, str]  # with the name that volunteers see
    lacking_shell: list[str]  # the platforms for whose sake the app has no runner
    sources: Sources
    number: int  # the version that the builds become
    builds: list[Build]  # those that are new, or have changed
    signer: Signer
    edits: list[Edit]
    daemon: DaemonLine
    restarts: list[Path]  # the pid files of running daemons that must start again
    warnings: list[str]

    @property
    def adds_app(self) -> bool:
        return self.installed.name is None

    @property
    def is_empty(self) -> bool:
        return not (self.builds or self.edits)


def sources_path(project: Project, app: str) -> Path:
    return project.directory / HOME / f"{app}.json"


def element(tag: str, name: str, shown: str) -> str:
    """An <app> or a <platform>, as project.xml has them."""
    return (
        f"<{tag}>\n    <name>{escape(name)}</name>\n"
        f"    <user_friendly_name>{escape(shown)}</user_friendly_name>\n</{tag}>"
    )


def make_plan(spec: Spec, project: Project, named: Named, request: DaemonRequest) -> Plan:
    app = spec.application
    _check_name(app)
    launch, config = launch_of(spec), Config(project)
    installed = read_installed(project, app)
    earlier = remembered(sources_path(project, app))
    _check_is_ours(project, app, installed, is_known=earlier is not None)
    listing = Document(project.directory / "project.xml")
    new_platforms = _new_platforms(listing, installed)
    platforms = [name for name, is_deprecated in installed.platforms.items() if not is_deprecated]
    platforms = sorted({*platforms, *new_platforms} - {"anonymous"})
    new = from_options(named, platforms)
    sources = (earlier or Sources()).updated(new)
    targets = _targets(sources, new, installed, platforms)
    lacking = sorted({target.platform for target in targets if not has_shell(target.platform)})
    switches = _switches(app, installed, under_runner=not lacking)
    for other in [spec, *_same_app(spec, config, request, sources, plain=bool(lacking))]:
        if lacking:
            fitness.check_plain(other, launch, lacking)
        else:
            fitness.check_runner(other)
    builder = Builder(spec, project, launch, sources, under_runner=not lacking)
    current = installed.current
    builds = [builder.build(target, installed.nearest(target)) for target in targets]
    fitness.check_files(spec, launch, builds)
    passes_through = fitness.passes_through(spec, project, builds, plain=bool(lacking))
    changed = [b for b in builds if b.target not in current or b.names != current[b.target].files]
    _check_room(installed, changed)

    outputs = plain_outputs(spec) if lacking else [runner.OUTPUT]
    files = dict(new_templates(project, app, outputs, passes_through=passes_through))
    warnings = [w for build in changed for w in fitness.host_warnings(project, launch, build)]
    signer = Signer(project, project.directory / HOME / f"{app}_to_sign")
    if changed and signer.has_key:
        warnings.append(
            f"whoever breaks into this server can use {signer.private_key} to run anything on "
            "volunteers' computers; a public project keeps that key offline"
        )
    adds_app = installed.name is None
    if (settings := config.fit_settings()) and installed.live_apps > (not adds_app):
        warnings.append(f"the project's other apps get {' and '.join(settings)} too")
    config.fit_feeders(several_apps=installed.live_apps + adds_app > 1, adds_app=adds_app)
    config.ensure_validator(app)
    # The daemon reads an app's templates once.
    line = config.join_daemon(spec, request, must_restart=switches or bool(files))
    if all(each.text_of("name") != app for each in listing.root.all("app")):
        listing.append(listing.root, element("app", app, app))
    files |= {document.path: document.content for document in (listing, config.document)}
    edits = [Edit(path, content_of(path), content) for path, content in files.items()]
    plan = Plan(
        project,
        app,
        installed,
        new_platforms if changed else {},
        lacking,
        sources,
        _number(project, app, installed, changed),
        changed,
        signer,
        [edit for edit in edits if edit.old != edit.new],
        line,
        config.restarts,
        list(dict.fromkeys([*warnings, *config.warnings])),
    )
    _check_access(plan)
    return plan


def _check_name(app: str) -> None:
    # It reaches a shell and SQL unquoted, and starts the names of files and work units.
    is_safe = re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,59}", app) and app != "0"
    if not is_safe or ".." in app or "nodelete" in app or app.startswith("kotree_"):
        raise InputError(
            f"BOINC cannot have an app named '{app}'; give @application up to 60 letters, digits "
            "and ._- (and no '..', 'nodelete' or leading 'kotree_')"
        )


def _check_is_ours(project: Project, app: str, installed: Installed, *, is_known: bool) -> None:
    """Refuses an app that setup did not make, unless it has nothing but its name."""
    if installed.name not in (None, app):
        raise InputError(f"the project has an app '{installed.name}'; spell @application so")
    for version in installed.current.values():
        if not version.is_ours:
            raise InputError(
                f"setup did not make version {versions.name(version.number)} of '{app}' for "
                f"{version.target}, and leaves the app alone; {_ELSE}"
            )
    if installed.is_deprecated:
        raise InputError(f"the app '{app}' is deprecated; undeprecate it in the ops pages")
    if is_known or any(version.is_ours for version in installed.versions):
        return
    folders = (project.directory / "apps" / app).glob("*")
    signs = [str(path) for path in (*template_paths(project, app), *folders) if path.exists()]
    signs += ["its work units"] * installed.has_open_work
    if signs:
        raise InputError(f"setup did not make {signs[0]}, and leaves '{app}' alone; {_ELSE}")


def _targets(
    sources: Sources, new: Sources, installed: Installed, platforms: list[str]
) -> list[Target]:
    """The targets to build. One whose versions are all deprecated must be named again."""
    retired = {version.target for version in installed.versions} - installed.current.keys()
    targets = {*sources.targets(), *installed.current} - (retired - set(new.targets()))
    targets = {target for target in targets if not installed.platforms.get(target.platform)}
    if not targets:
        raise InputError("give BOINC's wrapper for each platform: --wrapper [PLATFORM=]PATH")
    for target in targets:
        if target.platform not in platforms:
            raise InputError(f"the project has no platform {target.platform}")
        if (
            not re.fullmatch(r"[A-Za-z0-9_.-]{0,127}", target.plan_class)
            or "__" in target.plan_class
        ):
            raise InputError(f"BOINC cannot have a plan class named '{target.plan_class}'")
    return sorted(targets)


def _switches(app: str, installed: Installed, *, under_runner: bool) -> bool:
    """Whether the app gains or loses the runner. Its open work units would then all fail."""
    switches = any((RUNNER in each.files) != under_runner for each in installed.current.values())
    if switches and installed.has_open_work:
        raise InputError(
            f"a platform with no POSIX shell {'leaves' if under_runner else 'joins'} '{app}', "
            f"which {'gains' if under_runner else 'loses'} the runner, and then the work units "
            "that are out would fail; pause its studies until those are back, or use another "
            "@application"
        )
    return switches


def _same_app(
    spec: Spec, config: Config, request: DaemonRequest, sources: Sources, *, plain: bool
) -> Iterator[Spec]:
    """The daemon's other specs for this app, which share its versions."""

    def start(of: Spec) -> tuple[object, ...]:
        way = launch_of(of)
        passed = (bool(of.stdin), bool(of.command[1:])) if plain else ()
        content = None
        if not sources.programs:
            with suppress(InputError, OSError):
                content = way.default_path(of).read_bytes()
        return replace(way, program=Path(way.program).name), passed, content

    for path in config.other_specs(spec, request):
        try:
            other = load_spec(path)
        except InputError as error:
            config.warnings.append(f"the daemon cannot read another of its specs: {error}")
            continue
        if other.application == spec.application:
            if start(other) != start(spec):
                raise InputError(
                    f"{path} runs on the app '{spec.application}' too, with another program or "
                    "another way to start it; give this spec another @application"
                )
            yield other


def _check_room(installed: Installed, builds: Sequence[Build]) -> None:
    """Refuses to pass a stock feeder's limits. A project that is past one has raised it."""
    if installed.name is None and installed.live_apps == _MOST_APPS:
        raise InputError(
            f"a stock feeder exits if there are more than {_MOST_APPS} apps; deprecate one, or if "
            "yours has a higher MAX_APPS, add this app with bin/xadd first"
        )
    added = sum(build.target not in installed.current for build in builds)
    if installed.live_targets <= _MOST_TARGETS < installed.live_targets + added:
        raise InputError(
            f"a stock feeder exits if there are more than {_MOST_TARGETS} current app versions; "
            "deprecate some"
        )


def _number(project: Project, app: str, installed: Installed, builds: Sequence[Build]) -> int:
    """The builds' version number: the newest, or a higher one if a target has that already."""
    number = max(_FIRST_VERSION, installed.least_version, *(v.number for v in installed.versions))
    taken = {(version.target, version.number) for version in installed.versions}

    def is_free(build: Build) -> bool:
        folder = project.directory / "apps" / app / versions.name(number) / str(build.target)
        # A run that was killed may have left one of ours.
        is_foreign = any(folder.glob("*")) and not any(folder.glob("kotree_job_xml_*"))
        return (build.target, number) not in taken and not is_foreign

    while not all(map(is_free, builds)):
        number += 1
    return number


def _new_platforms(listing: Document, installed: Installed) -> dict[str, str]:
    """The platforms of project.xml that the database lacks. A new project's has none yet."""
    listed = listing.root.all("platform")
    names = {each.text_of("name"): each.text_of("user_friendly_name") for each in listed}
    return {name: names[name] for name in names if name and name not in installed.platforms}


def content_of(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def _check_access(plan: Plan) -> None:
    project = plan.project
    written = [edit.path.resolve().parent for edit in plan.edits]
    written += [edit.path for edit in plan.edits if edit.old is not None]
    if plan.builds:
        written += [project.directory, project.directory / "apps", project.download_dir]
        for name in ("xadd", "update_versions", "crypt_prog"):
            if not os.access(path := project.directory / "bin" / name, os.X_OK):
                raise InputError(f"cannot run {path}, which every BOINC project should have")
        if not os.access(plan.signer.public_key, os.R_OK):
            raise InputError(f"cannot read {plan.signer.public_key}, to check signatures with")
    for path in written:
        if not os.access(path, os.W_OK):
            raise InputError(f"cannot write to {path}; run kotree as the project's owner")
