"""A kotree `Study` that follows an Optuna study's trials, and proposes its next ones."""

import secrets
import threading
from functools import partial
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.trial import FrozenTrial, TrialState

from generator import Jobs, Study
from generator.study import engine_of
from kotree_optuna.space import SearchSpace, nearest
from specs import parse_spec
from specs.arrays import Floats


class KotreeSampler(BaseSampler):
    """Gives an Optuna study kotree's `auto` search.

    It takes conditional spaces, constraints from `trial.set_constraint`, up to four objectives,
    and any number of threads or processes. All that it knows comes from the study's trials, so a
    stored study can change to it or from it.

    Args:
        seed: With one worker, the same seed gives the same trials. By default it is random.

    Examples:
        >>> import optuna
        >>> study = optuna.create_study(sampler=KotreeSampler(seed=1))
        >>> study.optimize(lambda trial: (trial.suggest_float("x", 0, 10) - 7) ** 2, n_trials=30)
        >>> round(study.best_params["x"], 2)
        7.0
    """

    def __init__(self, *, seed: int | None = None) -> None:
        self._seed = secrets.randbits(32) if seed is None else seed
        self._lock = threading.Lock()
        self._searches: dict[str, _Search] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickled copy holds only the seed, and learns the trials again."""
        return partial(KotreeSampler, seed=self._seed), ()

    def infer_relative_search_space(
        self, study: optuna.Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        with self._lock:
            return dict(self._search(study, trial).space.distributions)

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        with self._lock:
            params = self._search(study, trial).propose(trial.number)
        return {name: value for name, value in params.items() if name in search_space}

    def sample_independent(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """For a parameter that is new, or whose range in this trial lacks the proposed value."""
        with self._lock:
            search = self._searches.get(study.study_name)
            proposed = search.proposals.get(trial.number, {}) if search else {}
        if param_name in proposed:
            return nearest(param_distribution, proposed[param_name])
        random = RandomSampler(self._seed_for(trial))
        return random.sample_independent(study, trial, param_name, param_distribution)

    def _seed_for(self, trial: FrozenTrial) -> int:
        """Workers that were given one seed have different trials, so they do not draw alike."""
        rng = np.random.default_rng([self._seed, trial.number, len(trial.params)])
        return int(rng.integers(2**32))

    def _search(self, study: optuna.Study, trial: FrozenTrial) -> "_Search":
        """Up to date as of this trial's first suggestion."""
        search = self._searches.get(study.study_name)
        if not search or not search.is_of(study):
            search = self._searches[study.study_name] = _Search(study, self._seed_for(trial))
        search.follow(study, trial.number)
        return search


class _Search:
    """The search for one Optuna study. Its dicts are keyed by the trials' numbers."""

    def __init__(self, study: optuna.Study, seed: int) -> None:
        self._storage, self._directions, self._seed = study._storage, study.directions, seed
        self.space = SearchSpace()
        self.proposals: dict[int, dict[str, Any]] = {}
        self._study: Study | None = None
        self._ended: dict[int, FrozenTrial] = {}
        self._open: dict[int, Jobs] = {}
        self._settings: set[bytes] = set()
        self._followed_for = -1

    def is_of(self, study: optuna.Study) -> bool:
        """Whether the study is in the same storage, since two may each hold one of this name."""
        return study._storage is self._storage

    def follow(self, study: optuna.Study, number: int) -> None:
        """Learns the trials that have ended, and notes those that other workers are running."""
        if number == self._followed_for:
            return
        self._followed_for = number
        news = [t for t in study.get_trials(deepcopy=False) if t.number not in self._ended]
        ended = [trial for trial in news if trial.state.is_finished()]
        for trial in ended:
            self._ended[trial.number] = trial
            self.space.add(trial)
        text = self.space.spec_text(self._directions)
        if not self.space.distributions:
            return
        if not self._study or self._study.spec.text != text:
            self._study = Study(parse_spec(text), seed=self._seed)
            self._open, self._settings = {}, set()
            ended = list(self._ended.values())
        self._learn(self._study, ended)
        for trial in news:
            is_others = trial.state == TrialState.RUNNING and trial.number not in self._open
            if is_others and (row := self._setting(self._study, trial)) is not None:
                self._open[trial.number] = self._adopt(self._study, row)

    def propose(self, number: int) -> dict[str, Any]:
        """Nothing before the first trial has ended, or when every setting has run."""
        if self._study and (job := self._study.ask(1)):
            self._open[number] = job
            self._settings.add(job.params.tobytes())
            self.proposals[number] = self.space.params(job.params[0])
        return self.proposals.get(number, {})

    def _learn(self, study: Study, trials: list[FrozenTrial]) -> None:
        """A trial that failed or was pruned counts against its setting."""
        ids, metrics = [], []
        for trial in trials:
            job, proposed = self._open.pop(trial.number, None), self.proposals.pop(trial.number, {})
            row = job.params[0] if job and _took(trial, proposed) else self._setting(study, trial)
            if job and (row is None or (row != job.params[0]).any()):
                study.abandon(job.ids)
                job = None
            if row is not None:
                ids.append((job or self._adopt(study, row)).ids[0])
                is_complete = trial.state == TrialState.COMPLETE
                failure = [np.nan] * len(study.spec.metrics)
                metrics.append(self.space.metrics(trial) if is_complete else failure)
        if ids:
            study.tell(ids, metrics)

    def _adopt(self, study: Study, row: Floats) -> Jobs:
        """Makes a job for a setting that this search did not propose.

        Another worker's repeat counts as a confirmation, or each worker would make its own.
        """
        engine = engine_of(study)
        job = engine.assign(row)
        if job.params.tobytes() in self._settings:
            engine.objective.adopt_confirmations(job)
        self._settings.add(job.params.tobytes())
        return job

    def _setting(self, study: Study, trial: FrozenTrial) -> Floats | None:
        """None if the trial has not drawn all its values, or a fixed one is out of range."""
        spec, row = study.spec, self.space.row(trial)
        if trial.state == TrialState.COMPLETE:
            row = np.where(np.isnan(row), spec.space.resting, row)
        whole = spec.canonical(row[None])
        is_usable = np.isfinite(whole).all() and spec.space.contains(whole)[0]
        return whole[0] if is_usable else None


def _took(trial: FrozenTrial, proposed: dict[str, Any]) -> bool:
    """Whether it has the proposed values, as far as its own ranges allow, and no fixed ones."""
    return bool(proposed) and all(
        name in proposed and value == nearest(trial.distributions[name], proposed[name])
        for name, value in trial.params.items()
    )
