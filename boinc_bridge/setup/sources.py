"""Where an app's programs, wrappers and other files come from, remembered from run to run."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from boinc_bridge.setup.installed import Target
from boinc_bridge.setup.platforms import is_binary, platform_of
from specs import InputError
from specs.errors import suggest
from specs.files import read_text

EVERY_PLATFORM = ""


class Named(NamedTuple):
    """The values of --program, --wrapper and --file."""

    programs: Sequence[str] = ()
    wrappers: Sequence[str] = ()
    files: Sequence[str] = ()


class Sources(msgspec.Struct, forbid_unknown_fields=True):
    """Absolute paths, by platform. A program's key may have a plan class too."""

    programs: dict[str, str] = {}
    wrappers: dict[str, str] = {}
    files: dict[str, list[str]] = {}

    def targets(self) -> list[Target]:
        """The targets of the named programs, and each other platform that has a wrapper."""
        named = {Target.named(key) for key in self.programs}
        targets = {target for target in named if target.platform}
        # A script that was named for no platform goes to each.
        plan_classes = {target.plan_class for target in named - targets}
        for platform in self.wrappers:
            has_own = any(target.platform == platform for target in targets)
            targets |= {Target(platform, each) for each in plan_classes or [""] * (not has_own)}
        return sorted(targets)

    def program_for(self, target: Target) -> Path | None:
        keys = (str(target), str(target._replace(platform=EVERY_PLATFORM)))
        return next((Path(self.programs[key]) for key in keys if key in self.programs), None)

    def files_for(self, platform: str) -> list[Path]:
        """The further files for a platform. Of two with one name, the platform's own wins."""
        paths = [*self.files.get(EVERY_PLATFORM, ()), *self.files.get(platform, ())]
        return list({path.name: path for path in map(Path, paths)}.values())

    def updated(self, new: "Sources") -> "Sources":
        files = {}
        for key in sorted({*self.files, *new.files}):
            paths = [*self.files.get(key, ()), *new.files.get(key, ())]
            files[key] = list({os.path.basename(path): path for path in paths}.values())
        return Sources(self.programs | new.programs, self.wrappers | new.wrappers, files)

    def as_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self, order="sorted")) + b"\n"


def remembered(path: Path) -> Sources | None:
    if not path.exists():
        return None
    try:
        return msgspec.json.decode(read_text(path), type=Sources)
    except msgspec.DecodeError as error:
        raise InputError(f"cannot read {path}: {error}; mend it, or delete it") from None


def from_options(named: Named, platforms: list[str]) -> Sources:
    sources = Sources()
    for option, values, paths in (
        ("--program", named.programs, sources.programs),
        ("--wrapper", named.wrappers, sources.wrappers),
    ):
        for value in values:
            target, path = _split(option, value, platforms)
            if path.is_dir():
                raise InputError(f"{option} {value}: that is a folder")
            if option == "--wrapper" and not (is_binary(path) and b"job_desc" in path.read_bytes()):
                raise InputError(
                    f"--wrapper {value}: that is not BOINC's `wrapper` program, or is still packed"
                )
            if paths.setdefault(str(target), str(path)) != str(path):
                raise InputError(f"{option} is given twice for {str(target) or 'every platform'}")
    for value in named.files:
        target, path = _split("--file", value, platforms)
        sources.files.setdefault(target.platform, []).append(str(path))
    return sources


def _split(option: str, value: str, platforms: list[str]) -> tuple[Target, Path]:
    """From [PLATFORM[__CLASS]=]PATH. Without a platform, a binary's header tells it."""
    key, equals, rest = value.partition("=")
    if not equals or "/" in key or os.path.exists(value):
        key, rest = "", value
    # Links stay, so that libfoo.so.1 keeps the name by which a program asks for it.
    target, path = Target.named(key), Path(os.path.abspath(os.path.expanduser(rest)))
    if not rest or not (os.path.isfile(path) or os.path.isdir(path)):
        raise InputError(f"{option} {value}: there is no such file")
    if not os.access(path, os.R_OK):
        raise InputError(f"{option} {value}: no permission to read it")
    if target.plan_class and option != "--program":
        raise InputError(f"{option} {value}: only --program takes a plan class")
    if not target.platform and path.is_file() and is_binary(path):
        if not (platform := platform_of(path)):
            raise InputError(f"{option} {value}: cannot tell its platform; write PLATFORM={rest}")
        target = target._replace(platform=platform)
    if target.platform and target.platform not in platforms:
        hint = suggest(target.platform, platforms) or "; add it to project.xml"
        raise InputError(f"{option} {value}: the project has no platform {target.platform}{hint}")
    return target, path
