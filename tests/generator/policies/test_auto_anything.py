"""Whatever the space, the goal and the program, `auto` gives legal jobs and an honest best."""

import io

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from generator import NoBestError, Study
from generator.study import engine_of
from specs import parse_spec

DOMAINS = [
    "real [-5 5]",
    "real [2 2]",
    "real [1e-9 1e9] log",
    "real [1 2] expand [0 50]",
    "integer [0 1]",
    "integer [1 1000000] log",
    "integer [3 3]",
    "choice [1 2 4]",
]
# Each with the loss of one result, or NaN if it has none. One result has no spread.
GOALS = {
    "m": lambda x0, m, k: m,
    "maximize m*k": lambda x0, m, k: -m * k,
    "log(m)": lambda x0, m, k: np.log(m),
    "1/m": lambda x0, m, k: 1 / m,
    "std(m) + k": lambda x0, m, k: k,
    "max(m)": lambda x0, m, k: m,
    "x0": lambda x0, m, k: x0,
    "m\n@constraint k < 1": lambda x0, m, k: np.where(k < 1, m, np.nan),
}
PROGRAMS = {
    "bowl": lambda unit, rng: ((unit - 0.3) ** 2).sum(axis=1),
    "flat": lambda unit, rng: np.ones(len(unit)),
    "steps": lambda unit, rng: np.floor(4 * unit[:, 0]),
    "vast": lambda unit, rng: 10.0 ** (200 * unit[:, 0].clip(0, 1) - 60),
    "noise": lambda unit, rng: unit[:, 0] + rng.standard_cauchy(len(unit)),
    "last digits": lambda unit, rng: 1 + unit[:, 0] ** 2 + 1e-15 * rng.random(len(unit)),
    "crashes": lambda unit, rng: np.where(rng.random(len(unit)) < 0.7, np.nan, unit[:, -1]),
}


@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    domains=st.lists(st.sampled_from(DOMAINS), min_size=1, max_size=4),
    goal=st.sampled_from([*GOALS]),
    program=st.sampled_from(sorted(PROGRAMS)),
    batch=st.sampled_from([7, 150]),
)
def test_jobs_stay_legal_and_a_snapshot_goes_on_alike(domains, goal, program, batch):
    lines = [f"@parameter x{index} {domain}" for index, domain in enumerate(domains)]
    spec = parse_spec("\n".join([*lines, "@metric m", "@metric k", f"@goal {goal}"]))
    study, rng = Study(spec), np.random.default_rng(0)
    losses = []
    for _ in range(15):
        jobs = study.ask(batch)
        assert spec.space.contains(jobs.params).all()
        unit = spec.space.to_unit(jobs.params)
        values = PROGRAMS[program](unit, rng)
        study.tell(jobs.ids, np.column_stack([values, 2 - values]), cpu_time=1 + unit[:, 0] ** 2)
        with np.errstate(all="ignore"):
            x0 = 2 ** jobs.params[:, 0] if "choice" in domains[0] else jobs.params[:, 0]
            own = GOALS[goal](x0, values, 2 - values)
        losses += own[np.isfinite(own) & (np.abs(values) < 1e150)].clip(-5e149, 5e149).tolist()
    try:
        best = study.best()
    except NoBestError:
        # Only a spread, a mean that breaks the constraint, or a lack of results is an excuse.
        assert len(losses) < (30 if "std" in goal or "constraint" in goal else 1)
    else:
        assert np.isfinite(best.goal)
        assert spec.space.contains(spec.space.row(best.params)[None])
        if "std" not in goal:
            sign = -1 if "maximize" in goal else 1
            assert sign * best.observed_goal == pytest.approx(min(losses))
            # An extreme belongs to a cell, and so may lie above most single results.
            if program in ("bowl", "flat", "steps") and goal != "max(m)":
                assert min(losses) - 1e-9 <= sign * best.goal <= np.median(losses) + 1e-9
    file, restored = io.BytesIO(), Study(spec)
    np.savez(file, allow_pickle=False, **engine_of(study).state())
    file.seek(0)
    engine_of(restored).restore(np.load(file, allow_pickle=False))
    np.testing.assert_array_equal(study.ask(50).params, restored.ask(50).params)
