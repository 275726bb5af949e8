"""The command of kotree's <daemon> entry, as a spec joins it or its options change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from specs import InputError

_MODULE = ["-m", "kotree_cli", "daemon"]


class Flag(NamedTuple):
    name: str  # the same for --confirm and --no-confirm
    takes_value: bool


@dataclass(frozen=True)
class DaemonLine:
    program: list[str]  # up to the word "daemon"
    specs: list[str]
    options: dict[str, list[str]]  # the words of each, by its flag's name

    @property
    def words(self) -> list[str]:
        return [*self.program, *self.specs, *(w for each in self.options.values() for w in each)]


def parse_line(words: Sequence[str], flags: Mapping[str, Flag]) -> DaemonLine | None:
    """None if these words do not run kotree's daemon."""
    start = words.index("daemon") + 1 if "daemon" in words else 0
    if start < 2 or Path(words[start - 2]).name not in ("kotree", "kotree_cli"):
        return None
    line, rest = DaemonLine(list(words[:start]), [], {}), iter(words[start:])
    for word in rest:
        if not word.startswith("-"):
            line.specs.append(word)
            continue
        spelling, equals, value = word.partition("=")
        flag = flags.get(spelling, Flag(spelling, takes_value=False))
        values = [value if equals else next(rest, "")] if flag.takes_value else []
        line.options.setdefault(flag.name, []).extend([spelling, *values])
    return line


@dataclass(frozen=True)
class DaemonRequest:
    line: DaemonLine  # for an entry with this spec alone
    given: frozenset[str]  # the options that were asked for, and are not just defaults
    flags: Mapping[str, Flag]

    def joined(self, old: DaemonLine, place: int | None, study: str) -> DaemonLine:
        """`old` with our options, and with our spec unless that has a `place` in it already."""
        ours = self.line.options
        if "db" in self.given and old.options.get("db") != ours["db"]:
            raise InputError(
                "the daemon keeps its studies in another database than --db or KOTREE_DB names, "
                "and would lose sight of them; leave that out, or edit its entry in config.xml"
            )
        options = old.options | {name: ours.get(name, []) for name in sorted(self.given)}
        specs = old.specs + self.line.specs * (place is None)
        place = len(old.specs) if place is None else place
        # The daemon takes a name for every study, or for none.
        names, own = old.options.get("study", [])[1::2], ours.get("study", [])[1::2]
        if own and not names and len(specs) > 1:
            raise InputError("the daemon's other studies have no --study, so leave it out")
        if names or own:
            names[place : place + 1] = own or names[place : place + 1] or [study]
            options["study"] = [word for name in names for word in ("--study", name)]
        # kotree may have been installed anew, in another place.
        program = self.line.program if old.program[1:] == _MODULE else old.program
        return DaemonLine(program, specs, options)
