"""A campaign's TOML file: scenarios, goals, policies and seeds."""

import re
import reprlib
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

from emulator.controls import CAMPAIGN_POLICIES
from specs import InputError, Spec, limits, parse_spec
from specs.errors import suggest
from specs.files import read_text
from specs.text import as_typed

_Settings = TypeVar("_Settings")
_LARGEST = {"hours": 1_000_000, "max_deadline_hours": 1_000_000, "host_count": 10_000_000}
# tomllib needs memory in the square of a dotted key's length.
_DEEP_KEY = re.compile(
    r"""^[ \t\[]*+(?:(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){50}""", re.M
)


@dataclass(frozen=True)
class Method:
    """A policy, and how its jobs are sized. By default, by what is learned and assessed."""

    policy: str
    constant_limit: float = 0.0  # all get the true mean as estimate, and this multiple as limit
    unsent: int = 0  # a fixed queue
    send_every_job: bool = False  # however long the assessment says a job may be
    seed_offset: int = 0  # lets a policy meet itself


@dataclass(frozen=True)
class Scenario:
    parts: list[str]  # names of blocks, or spec files, which are joined
    model: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Campaign:
    scenarios: dict[str, Any]
    methods: dict[str, Any]
    references: list[str]  # the methods that every other is tested against
    seeds: list[int] = field(default_factory=lambda: [1, 2, 3, 4, 5])
    goals: dict[str, str] = field(default_factory=dict)
    blocks: dict[str, str] = field(default_factory=dict)
    hours: float = 168.0
    tick_minutes: float = 10.0
    max_deadline_hours: float = 72.0
    host_count: int = 1000
    hosts: str = ""
    availability: list[str] = field(default_factory=list)
    daily_cycle: float = 0.0
    error_rate: float = 0.0
    liars: float = 0.0

    def spec(self, scenario: str, goal: str, directory: Path) -> Spec:
        parts = self.scenarios[scenario].parts
        texts = [
            self.blocks[p] if p in self.blocks else read_text(directory / p, limits.SETTINGS_BYTES)
            for p in parts
        ]
        files = [directory / part for part in parts if part not in self.blocks]
        if goal in self.goals:
            texts = [_without_goal(text) for text in texts] + [f"@goal {self.goals[goal]}"]
        return parse_spec("\n".join(texts), path=files[0] if files else directory / scenario)


def _without_goal(text: str) -> str:
    return "\n".join(
        "" if line.strip().lower().startswith("@goal") else line for line in text.split("\n")
    )


def _read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, limits.SETTINGS_BYTES)
    too_deep = InputError(f"{path} is nested too deeply")
    if _DEEP_KEY.search(as_typed(text)):
        raise too_deep
    try:
        try:
            return tomllib.loads(text)
        except tomllib.TOMLDecodeError:
            return tomllib.loads(as_typed(text))
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise InputError(f"{path} is not TOML: {error}") from error


def read_campaign(path: Path) -> Campaign:
    campaign = _build(Campaign, _read_toml(path), str(path))
    for name, largest in _LARGEST.items():
        if getattr(campaign, name) > largest:
            raise InputError(f"{path}: the limit for {name} is {largest:,}")
    for name, given in campaign.scenarios.items():
        table = {"parts": given} if isinstance(given, list | str) else given
        campaign.scenarios[name] = _build(Scenario, table, f"{path}, scenario {name}")
    for name, given in campaign.methods.items():
        table = {"policy": name} | given if isinstance(given, dict) else given
        method = campaign.methods[name] = _build(Method, table, f"{path}, method {name}")
        if method.policy not in CAMPAIGN_POLICIES:
            hint = suggest(method.policy, CAMPAIGN_POLICIES)
            raise InputError(f"{path}, method {name}: unknown policy '{method.policy}'{hint}")
        if 0 < method.constant_limit < 1:
            raise InputError(f"{path}, method {name}: constant_limit must be at least 1")
    for name, formula in campaign.goals.items():
        if not formula.strip():
            raise InputError(f"{path}: the goal '{name}' is empty")
    for name in ("daily_cycle", "error_rate", "liars"):
        if getattr(campaign, name) > 1:
            raise InputError(f"{path}: {name} is a share from 0 to 1, so write 5% as 0.05")
    for name in campaign.references:
        if name not in campaign.methods:
            raise InputError(
                f"{path}: the reference '{name}' is not a method{suggest(name, campaign.methods)}"
            )
    for name in (
        "scenarios",
        "references",
        "seeds",
        "hours",
        "tick_minutes",
        "max_deadline_hours",
        "host_count",
    ):
        if not getattr(campaign, name):
            raise InputError(f"{path}: {name} cannot be empty or zero")
    return campaign


def _build(kind: type[_Settings], table: object, place: str) -> _Settings:
    """Checks names and types against the dataclass, since a misspelt key would pass unnoticed."""
    if not isinstance(table, Mapping):
        raise InputError(f"{place} must be a table")
    types = {f.name: f.type for f in fields(kind)}  # type: ignore[arg-type]
    values = {}
    for key, value in table.items():
        if key not in types:
            raise InputError(f"{place}: unknown key '{key}'{suggest(key, types)}")
        values[key] = [value] if types[key] == list[str] and isinstance(value, str) else value
        if not _fits(values[key], types[key]):
            wanted = str(types[key]).removeprefix("<class ").strip("'>")
            limits = ", finite and not negative" if "int" in wanted or "float" in wanted else ""
            raise InputError(
                f"{place}: {key} must be of the type {wanted}{limits}; got {reprlib.repr(value)}"
            )
    try:
        return kind(**values)
    except TypeError as error:
        raise InputError(f"{place} lacks {str(error).rpartition(': ')[2]}") from None


def _fits(value: object, kind: Any) -> bool:
    if container := getattr(kind, "__origin__", None):
        items = value.values() if isinstance(value, dict) else value
        return isinstance(value, container) and all(_fits(i, kind.__args__[-1]) for i in items)  # type: ignore[attr-defined]
    if kind in (int, float):
        return type(value) in (int, kind) and 0 <= value < 2**63  # type: ignore[operator]
    return kind is Any or isinstance(value, kind)
