"""Small specs, and ways to run them."""

import sys

import numpy as np

from generator.views.export import export_columns, export_rows
from specs import parse_spec

PROBES = np.random.default_rng(0).uniform(-5, 5, (200, 2))
BOWL = """
@application sweep
@parameter x real [-5 5]
@parameter y real [-5 5]
@metric error
@goal error
"""
# Echoes nothing, and reads nothing but its arguments.
BOWL_COMMAND = (
    f'@command "{sys.executable}" -S -c "print(\'error =\', ({{x}} - 1)**2 + ({{y}} + 2)**2)"\n'
)


def bowl_spec(extra=""):
    return parse_spec(BOWL + extra)


def bowl(params):
    return (params[:, 0] - 1) ** 2 + (params[:, 1] + 2) ** 2


def search(study, function, rounds=20, batch=100):
    """Returns the last batch."""
    for _ in range(rounds):
        jobs = study.ask(batch)
        study.tell(jobs.ids, function(jobs.params))
    return jobs


def best_point(study):
    return np.array([list(study.best().params.values())], dtype=float)


def cube_spec(dimensions):
    lines = [f"@parameter x{index} real [-5 5]" for index in range(dimensions)]
    return parse_spec("\n".join([*lines, "@metric m", "@goal m"]))


def exported(store):
    return [dict(zip(export_columns(store.spec), row, strict=True)) for row in export_rows(store)]


def knowledge(model, probes):
    """The tree's statistics at these points, and the sample that the surrogate is fitted to."""
    cells = model.evidence.at(probes)
    return [cells.n, cells.mean, cells.variance, *vars(model.reservoir.sample()).values()]


def assert_same_model(first, second):
    pairs = zip(knowledge(first.model, PROBES), knowledge(second.model, PROBES), strict=True)
    for one, other in pairs:
        np.testing.assert_array_equal(one, other)
    assert (first.best(), first.model.jobs.next_id, first.model.jobs.open) == (
        second.best(),
        second.model.jobs.next_id,
        second.model.jobs.open,
    )
