"""kotree's policies and their rivals, behind the wide fleet's one interface."""

import contextlib
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.wide_fleet import Conditions, Searcher
from generator import NoBestError, Study
from generator.engine import StudyEngine
from generator.model.model import Results
from generator.model.ranges import reflect
from generator.policies import POLICIES
from generator.policies.base import Policy
from specs import Spec
from specs.arrays import Floats, Ints
from specs.spec import NO_CASE


class OurPolicy:
    def __init__(self, policy: str, spec: Spec, conditions: Conditions, seed: int) -> None:
        self._study = Study(spec, policy, seed)

    def ask(self, count: int, share_of_run: float) -> Floats:
        return self._study.ask(count).params

    def tell(self, ids: Ints, points: Floats, values: Floats, costs: Floats) -> None:
        self._study.tell(ids, values, cpu_time=3600 * costs)

    def abandon(self, ids: Ints) -> None:
        self._study.abandon(ids)

    def recommend(self) -> Floats | None:
        with contextlib.suppress(NoBestError):
            return self._study.spec.space.row(self._study.best().params)
        return None


class Baseline:
    """A policy that needs no tree, and so runs without a study until it must recommend."""

    def __init__(self, policy: type[Policy], spec: Spec, conditions: Conditions, seed: int) -> None:
        self._spec, self._rng = spec, np.random.default_rng(seed)
        self._policy = StudyEngine(spec, policy, seed).policy
        self._clock = self._policy.model.clock
        self._asked = 0
        self._told: list[tuple[Floats, Floats]] = []

    def ask(self, count: int, share_of_run: float) -> Floats:
        if type(self._policy) is POLICIES["san-slow"]:
            self._clock.seconds, self._clock.share = 0.0, share_of_run
        self._asked += count
        ids = np.arange(self._asked - count, self._asked)
        return self._spec.space.from_unit(self._policy.propose(ids, self._rng))

    def tell(self, ids: Ints, points: Floats, values: Floats, costs: Floats) -> None:
        none = np.full(len(ids), NO_CASE)  # and no host
        self._policy.learn(Results(ids, points, values, values[:, None], none, costs, none))
        self._told.append((points, values))

    def abandon(self, ids: Ints) -> None:
        pass

    def recommend(self) -> Floats:
        study = Study(self._spec, "rnd")
        study.observe(*map(np.concatenate, zip(*self._told, strict=True)))
        return self._spec.space.row(study.best().params)


class Cma:
    """Any results make a generation of `in_flight / parts`. Late ones' steps are clipped.

    It starts again elsewhere when it has converged.
    """

    def __init__(self, parts: int, spec: Spec, conditions: Conditions, seed: int) -> None:
        self._population, self._space = max(conditions.in_flight // parts, 8), spec.space
        self._rng = np.random.default_rng(seed)
        self._asked: list[Floats] = []
        self._waiting: list[tuple[Floats, float]] = []
        self._start(np.full(len(spec.space), 0.5))

    def ask(self, count: int, share_of_run: float) -> Floats:
        # The library's own `ask` draws the same, but one point at a time.
        axes, lengths = self._cma._eigen_decomposition()
        steps = self._rng.standard_normal((count, len(lengths))) * lengths @ axes.T
        # A margin keeps integers from freezing.
        jitter = self._rng.standard_normal(steps.shape) * self._space.resolution / 4
        genes = self._cma.mean + self._cma._sigma * steps
        self._asked += list(genes)
        return self._space.from_unit(_folded(genes) + jitter)

    def tell(self, ids: Ints, points: Floats, values: Floats, costs: Floats) -> None:
        pairs = zip(ids.tolist(), values.tolist(), strict=True)
        self._waiting += [(self._asked[job], value) for job, value in pairs if job >= self._first]
        while len(self._waiting) >= self._population:
            unit, losses = zip(*self._waiting[: self._population], strict=True)
            del self._waiting[: self._population]
            self._cma.tell(list(zip(self._clipped(np.array(unit)), losses, strict=True)))
            if self._cma.should_stop():
                self._start(self._rng.uniform(0.1, 0.9, len(self._space)))

    def abandon(self, ids: Ints) -> None:
        pass

    def recommend(self) -> Floats:
        return self._space.from_unit(_folded(self._cma.mean))

    def _start(self, mean: Floats) -> None:
        from cmaes import CMA

        self._cma = CMA(mean, 0.2, population_size=self._population)
        # Negative weights would punish late results for being late. This gains 0.07 in 6-D.
        self._cma._weights = self._cma._weights.clip(0)
        self._first, self._waiting = len(self._asked), []

    def _clipped(self, unit: Floats) -> Floats:
        axes, lengths = self._cma._eigen_decomposition()
        steps, size = unit - self._cma.mean, len(lengths)
        norms = np.linalg.norm(steps @ axes / lengths, axis=1, keepdims=True) / self._cma._sigma
        longest = np.sqrt(size) + 2 * size / (size + 2)
        return self._cma.mean + steps * longest / np.maximum(norms, longest)


def _folded(genes: Floats) -> Floats:
    """Any point into the cube. The turn at each face is smooth, so an optimum there is a bowl."""
    bend = 0.05
    inward = reflect((genes + bend) / (1 + 2 * bend)) * (1 + 2 * bend)
    depth = np.minimum(inward, 1 + 2 * bend - inward)
    gap = np.where(depth < 2 * bend, depth**2 / (4 * bend), depth - bend)
    return np.where(inward < 0.5 + bend, gap, 1 - gap)


class Shade:
    """Tanabe and Fukunaga's success-history DE, with L-SHADE's settings, and no waiting.

    The population starts at `in_flight / parts`, and shrinks to a fifth of that by the run's end.
    """

    def __init__(self, parts: int, spec: Spec, conditions: Conditions, seed: int) -> None:
        self._space, self._rng = spec.space, np.random.default_rng(seed)
        self._first_size = max(conditions.in_flight // parts, 20)
        self._points = self._rng.random((self._first_size, len(spec.space)))
        self._losses, self._alive = np.full(self._first_size, np.inf), np.arange(self._first_size)
        self._archive, self._memory = self._points[:0], np.full((6, 2), 0.5)
        self._trials: list[Floats] = []  # each job's parent, scaling, crossover rate and genes
        self._gains: list[tuple[float, float, float]] = []
        self._told = 0

    def ask(self, count: int, share_of_run: float) -> Floats:
        rng, points = self._rng, self._points
        size = round(self._first_size * (1 - 0.8 * share_of_run))
        self._alive = alive = self._alive[np.argsort(self._losses[self._alive])][:size]
        parents = rng.choice(alive, count)
        means = rng.choice(self._memory, count)
        # A Cauchy draw, given that it is above zero.
        angles = rng.uniform(np.arctan(-means[:, 0] / 0.1), np.pi / 2)
        scalings = np.minimum(means[:, 0] + 0.1 * np.tan(angles), 1)
        rates = rng.normal(means[:, 1], 0.1).clip(0, 1)
        own, good = points[parents], points[rng.choice(alive[: max(size // 9, 2)], count)]
        others = rng.choice(np.vstack([points[alive], self._archive]), count)
        mutants = own + scalings[:, None] * (good - own + points[rng.choice(alive, count)] - others)
        mutants = np.where((mutants < 0) | (mutants > 1), (mutants.clip(0, 1) + own) / 2, mutants)
        crossed = rng.random(own.shape) < rates[:, None]
        crossed[np.arange(count), rng.integers(own.shape[1], size=count)] = True
        genes = np.where(crossed, mutants, own)
        genes = np.where(np.isinf(self._losses[parents, None]), rng.random(own.shape), genes)
        self._trials += list(np.column_stack([parents, scalings, rates, genes]))
        return self._space.from_unit(genes)

    def tell(self, ids: Ints, points: Floats, values: Floats, costs: Floats) -> None:
        beaten = []
        for job, value in zip(ids.tolist(), values.tolist(), strict=True):
            trial = self._trials[job]
            if value <= (old := self._losses[parent := int(trial[0])]):
                if value < old < np.inf:
                    self._gains.append((old - value, trial[1], trial[2]))
                    beaten.append(self._points[parent].copy())
                self._points[parent], self._losses[parent] = trial[3:], value
        kept = round(2.6 * len(self._alive))
        self._archive = self._rng.permutation(np.vstack([self._archive, *beaten]))[:kept]
        self._told += len(ids)
        if self._told >= len(self._alive) and self._gains:
            gains = np.array(self._gains)
            weights, settings = gains[:, 0] / gains[:, 0].sum(), gains[:, 1:]
            means = weights @ settings**2 / (weights @ settings + 1e-300)
            self._memory, self._gains, self._told = np.vstack([self._memory[1:], means]), [], 0

    def abandon(self, ids: Ints) -> None:
        pass

    def recommend(self) -> Floats:
        return self._space.from_unit(self._points[self._alive].mean(axis=0))


class Nevergrad:
    def __init__(self, name: str, spec: Spec, conditions: Conditions, seed: int) -> None:
        import nevergrad as ng

        # NGOpt's model calls `float` on an array of one value, which NumPy 2.4 refuses.
        vars(ng.optimization.metamodel)["float"] = lambda value: np.asarray(value).item()
        space = ng.p.Array(shape=(len(spec.space),), lower=spec.space.low, upper=spec.space.high)
        space.random_state.seed(seed)
        self._optimizer = ng.optimizers.registry[name](space, conditions.jobs, conditions.in_flight)
        self._asked: list[ng.p.Parameter] = []

    def ask(self, count: int, share_of_run: float) -> Floats:
        self._asked += [self._optimizer.ask() for _ in range(count)]
        return np.array([candidate.value for candidate in self._asked[-count:]])

    def tell(self, ids: Ints, points: Floats, values: Floats, costs: Floats) -> None:
        for job, value in zip(ids.tolist(), values.tolist(), strict=True):
            self._optimizer.tell(self._asked[job], value)

    def abandon(self, ids: Ints) -> None:
        pass

    def recommend(self) -> Floats:
        return np.array(self._optimizer.recommend().value)


def _evolution(population: int, scaling: tuple[float, float], crossover: float) -> type[Policy]:
    settings = {"population": population, "scaling": scaling, "crossover": crossover}
    return type("Evolution", (POLICIES["de"],), settings)


Maker = Callable[[Spec, Conditions, int], Searcher]
AUTO: dict[str, Maker] = {"auto": partial(OurPolicy, "auto")}
RIVALS: dict[str, Maker] = {
    "random": partial(Baseline, POLICIES["rnd"]),
    "san": partial(Baseline, POLICIES["san"]),
    "san-slow": partial(Baseline, POLICIES["san-slow"]),
    "de": partial(Baseline, POLICIES["de"]),
    "de-milkyway": partial(Baseline, _evolution(200, (1.0, 1.0), 0.5)),
    "de-milkyway-tuned": partial(Baseline, _evolution(200, (0.4, 0.5), 0.85)),
    "de-small": partial(Baseline, _evolution(40, (0.4, 1.0), 0.9)),
    # The best population depends on how many jobs are out.
    **{f"cma/{parts}": partial(Cma, parts) for parts in (4, 10, 25, 50)},
    **{f"shade/{parts}": partial(Shade, parts) for parts in (3, 10, 25, 50)},
}
SLOW_RIVALS: dict[str, Maker] = {
    name: partial(Nevergrad, name) for name in ("TwoPointsDE", "TBPSA", "NGOpt")
}
