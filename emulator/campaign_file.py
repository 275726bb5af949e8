"""A campaign's TOML file: scenarios, goals, policies and seeds."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct, ValidationError, convert, field

from emulator.controls import CAMPAIGN_POLICIES
from emulator.volunteers import MOST_HOSTS, MOST_HOURS
from specs import InputError, Spec, limits, parse_spec
from specs.errors import suggest
from specs.files import read_text
from specs.text import as_typed

_Settings = TypeVar("_Settings", bound=Struct)
_Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_PositiveCount = Annotated[int, Meta(gt=0, le=2**63 - 1)]
# A whole number stays an int, since a finished trial is found by the repr of its settings.
_Number = _Count | Annotated[float, Meta(ge=0, lt=1e19)]
_PositiveNumber = _PositiveCount | Annotated[float, Meta(gt=0, lt=1e19)]
_NOT_EMPTY = Meta(min_length=1)
_ONE_OR_MORE = ("references", "availability", "parts", "model")
_LARGEST = {"hours": MOST_HOURS, "max_deadline_hours": MOST_HOURS, "host_count": MOST_HOSTS}
# tomllib needs memory in the square of a dotted key's length.
_DEEP_KEY = re.compile(
    r"""^[ \t\[]*+(?:(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){50}""", re.M
)


class Method(Struct, frozen=True, forbid_unknown_fields=True):
    """A policy, and how its jobs are sized. By default, by what is learned and assessed."""

    policy: str
    constant_limit: _Number = 0.0  # all get the true mean as estimate, and this multiple as limit
    unsent: _Count = 0  # a fixed queue
    send_every_job: bool = False  # however long the assessment says a job may be
    seed_offset: _Count = 0  # lets a policy meet itself


class Scenario(Struct, frozen=True, forbid_unknown_fields=True):
    parts: list[str]  # names of blocks, or spec files, which are joined
    model: list[str] = field(default_factory=list)


class Campaign(Struct, frozen=True, forbid_unknown_fields=True):
    scenarios: Annotated[dict[str, Any], _NOT_EMPTY]
    methods: dict[str, Any]
    references: Annotated[list[str], _NOT_EMPTY]  # the methods that every other is tested against
    seeds: Annotated[list[_Count], _NOT_EMPTY] = field(default_factory=lambda: [1, 2, 3, 4, 5])
    goals: dict[str, str] = field(default_factory=dict)
    blocks: dict[str, str] = field(default_factory=dict)
    hours: _PositiveNumber = 168.0
    tick_minutes: _PositiveNumber = 10.0
    max_deadline_hours: _PositiveNumber = 72.0
    host_count: _PositiveCount = 1000
    hosts: str = ""
    availability: list[str] = field(default_factory=list)
    daily_cycle: _Number = 0.0
    error_rate: _Number = 0.0
    liars: _Number = 0.0

    def files(self, directory: Path) -> list[Path]:
        """The files that the campaign names itself, without those that its specs name."""
        names = [self.hosts, *self.availability]
        for scenario in self.scenarios.values():
            names += [*(p for p in scenario.parts if p not in self.blocks), *scenario.model]
        return [directory / name for name in names if name]

    def spec(self, scenario: str, goal: str, directory: Path) -> Spec:
        parts = self.scenarios[scenario].parts
        texts = [
            self.blocks[p] if p in self.blocks else read_text(directory / p, limits.SETTINGS_BYTES)
            for p in parts
        ]
        files = [directory / part for part in parts if part not in self.blocks]
        if goal in self.goals:
            texts = [_without_goal(text) for text in texts] + [f"@goal {self.goals[goal]}"]
        spec = parse_spec("\n".join(texts), path=files[0] if files else directory / scenario)
        if spec.has_front or spec.space.is_fidelity.any():
            raise InputError(
                f"the scenario {scenario} has several goals or a fidelity, and a campaign's test "
                "compares one goal over all results; rehearse it with kotree emulate"
            )
        return spec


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
    return campaign


def _build(kind: type[_Settings], table: object, place: str) -> _Settings:
    """Checks a table's keys and types. One name may stand for a list of names."""
    if isinstance(table, dict):
        table = {
            k: [v] if k in _ONE_OR_MORE and isinstance(v, str) else v for k, v in table.items()
        }
    try:
        return convert(table, kind)
    except ValidationError as error:
        unknown = re.search("unknown field `(.*)`", str(error))
        hint = suggest(unknown[1], kind.__struct_fields__) if unknown else ""
        raise InputError(f"{place}: {str(error).replace('`$.', '`')}{hint}") from None
