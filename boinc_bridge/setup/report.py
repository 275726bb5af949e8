"""A plan, and what follows it, in words."""

import difflib
import shlex
from collections.abc import Iterator
from pathlib import Path

from boinc_bridge.project import stop_command
from boinc_bridge.setup.builds import Build
from boinc_bridge.setup.plan import Edit, Plan
from generator.store import versions


def steps(plan: Plan) -> Iterator[str]:
    if plan.new_platforms:
        yield f"Add the {len(plan.new_platforms)} platforms of project.xml that the database lacks."
    if plan.adds_app:
        yield f"Add the app {plan.app}."
    for build in plan.builds:
        yield from _release(plan, build)
    if plan.builds:
        if plan.lacking_shell:
            lacking = " and ".join(plan.lacking_shell)
            yield f"Run one job to a work unit, without the runner, for the sake of {lacking}."
        if plan.signer.has_key:
            yield f"Sign the files with {plan.signer.private_key}."
        else:
            yield "Take the files' signatures from the offline key."
    for edit in plan.edits:
        yield from _difference(plan, edit)


def next_commands(plan: Plan) -> list[str]:
    """They start what is new, and leave the scheduler up."""
    directory = plan.project.directory
    stops = (stop_command(pid_file.relative_to(directory)) for pid_file in plan.restarts)
    return [f"cd {shlex.quote(str(directory))}", *stops, "bin/start"]


def _release(plan: Plan, build: Build) -> Iterator[str]:
    last = plan.installed.current.get(build.target)
    why = ""
    if last:
        names = build.names
        changed = [n for n in {**names, **last.files} if names.get(n) != last.files.get(n)]
        why = f", in place of {versions.name(last.number)} (changed: {', '.join(changed)})"
    yield f"Release version {versions.name(plan.number)} for {build.target}{why}:"
    width = max(len(file.logical) for file in build.files)
    for file in build.files:
        is_given = file not in build.made and isinstance(file.content, Path)
        yield f"  {file.logical:{width}}  {file.content if is_given else 'from kotree'!s}"


def _difference(plan: Plan, edit: Edit) -> Iterator[str]:
    name = edit.path.relative_to(plan.project.directory)
    if edit.old is None:
        yield f"Write {name}."
        return
    yield f"Change {name}:"
    # Element by element, so that the password stays unseen even if all is on one line.
    old, new = (_pieces(content) for content in (edit.old, edit.new))
    for line in list(difflib.unified_diff(old, new, n=0))[2:]:
        if not line.startswith("@@"):
            yield f"  {line[0]} {line[1:]}"


def _pieces(content: bytes) -> list[str]:
    lines = content.decode(errors="replace").replace("><", ">\n<").splitlines()
    return [line.strip() for line in lines if line.strip() and "passwd" not in line]
