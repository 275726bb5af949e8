"""Running the best setting again once the program has a new version, to see if it still holds."""

import logging

import numpy as np

from generator import given
from generator.batches import Outcomes, Settings, State
from generator.engine import StudyEngine
from generator.model.best import NoBestError
from generator.store import requests, versions
from generator.store.writer import Store

# Two runs on a case show whether a difference from the old version is more than noise.
_RUNS, _CASES = 4, 2
_log = logging.getLogger(__name__)


class Reruns:
    """Reruns are stored requests, like those of `kotree try`, so they need a store."""

    def __init__(self, engine: StudyEngine, store: Store) -> None:
        self._engine, self._store = engine, store
        self._seen = {rerun.version for rerun in versions.reruns(store)} if store else set()

    def watch(self, outcomes: Outcomes) -> None:
        """Requests the reruns if these show a newer version. Call it before they are learned."""
        if not (store := self._store):
            return
        is_named = (outcomes.states == State.SUCCEEDED) & (outcomes.versions >= 0)
        given_by = outcomes.versions[is_named]
        for version in sorted(set(np.unique(given_by).tolist()) - self._seen):
            settings = self._best() if version > max(self._seen, default=version) else None
            if settings:
                _log.info("version %s reruns the best setting", versions.name(version))
                requests.add(store, settings)
            setting = self._engine.spec.space.describe(settings.params[0]) if settings else None
            versions.add_rerun(store, versions.Rerun(version, setting))
            self._seen.add(version)

    def _best(self) -> Settings | None:
        spec = self._engine.spec
        try:
            best = self._engine.best()
        except NoBestError:
            return None
        setting = best.params if best.is_measured else best.observed_params or best.params
        cases = np.resize(given.sample_cases(spec)[:_CASES], _RUNS)
        return Settings.on_cases(spec.as_run(spec.space.row(setting)[None]), cases)
