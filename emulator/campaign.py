"""A campaign's trials, each under a key by which a later run finds it done."""

import hashlib
import json
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import pandas as pd
from msgspec.structs import replace

from emulator.application import load_application
from emulator.campaign_file import Campaign
from emulator.hosts import published_hosts, read_hosts
from emulator.traces import read_traces
from emulator.trial import Rows, Trial
from emulator.volunteers import Population
from specs import InputError, limits
from specs.files import read_bytes, read_chunks, replacing
from specs.parser import with_forecast_files

_SPECS_OWN_GOAL = "goal"


def plan_trials(campaign: Campaign, directory: Path) -> list[Trial]:
    """The trials, seed by seed, so that a campaign cut short is still balanced.

    The campaign's paths are relative to `directory`.
    """
    traces = [directory / name for name in campaign.availability]
    host_files = [directory / campaign.hosts] if campaign.hosts else []
    population = Population(
        campaign.host_count,
        read_hosts(host_files[0]) if host_files else published_hosts(),
        read_traces(traces) if traces else None,
        campaign.daily_cycle,
        campaign.error_rate,
        campaign.liars,
    )
    # Adding a seed, a goal or a scenario keeps the trials that are done. So does moving the files.
    settings = replace(
        campaign, scenarios={}, seeds=[], goals={}, blocks={}, hosts="", availability=[]
    )
    common = _digest(settings, *map(_file_digest, (*host_files, *traces)))
    trials = []
    for goal, scenario in product(campaign.goals or [_SPECS_OWN_GOAL], campaign.scenarios):
        spec = with_forecast_files(campaign.spec(scenario, goal, directory))
        models = [directory / name for name in campaign.scenarios[scenario].model]
        application = load_application(spec, models)
        made_from = (
            common,
            goal,
            scenario,
            spec.text,
            spec.cases and spec.cases.content,
            *map(read_bytes, models),
            *(forecast.content for forecast in spec.forecasts),
        )
        trials += [
            Trial(
                scenario,
                goal,
                seed,
                spec,
                application,
                population,
                campaign.methods,
                campaign.references,
                seconds=3600 * campaign.hours,
                tick=60 * campaign.tick_minutes,
                max_deadline=3600 * campaign.max_deadline_hours,
                key=_digest(*made_from, seed),
            )
            for seed in dict.fromkeys(campaign.seeds)
        ]
    return sorted(trials, key=lambda trial: campaign.seeds.index(trial.seed))


class TrialStore:
    """A JSON file for each finished trial."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory / "trials"
        try:
            self._directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot create {self._directory}: {error.strerror}") from error

    def load(self, trial: Trial) -> dict[str, Rows] | None:
        try:
            tables: dict[str, Rows] = json.loads(
                (self._directory / f"{trial.key}.json").read_bytes()
            )
        except (FileNotFoundError, ValueError):  # one that was cut short is run again
            return None
        return tables

    def save(self, key: str, tables: dict[str, Rows]) -> None:
        try:
            with replacing(self._directory / f"{key}.json") as file:
                file.write(json.dumps(tables).encode())
        except OSError as error:
            raise InputError(f"cannot write in {self._directory}: {error.strerror}") from error

    def tables(self, trials: Sequence[Trial]) -> dict[str, pd.DataFrame]:
        finished = [tables for trial in trials if (tables := self.load(trial))]
        return {
            name: pd.DataFrame([row for t in finished for row in t[name]]) for name in finished[0]
        }


def _file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    for chunk in read_chunks(path, limits.HOST_EXPORT_BYTES):
        digest.update(chunk)
    return digest.hexdigest()


def _digest(*parts: object) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else repr(part).encode())
    return digest.hexdigest()[:24]
