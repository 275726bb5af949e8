"""Every policy makes jobs wherever some setting keeps the constraints."""

import numpy as np
import pytest

from generator import Study
from generator.policies import POLICIES
from generator.policies.proposer import InfeasibleError
from specs import parse_spec

GOAL = "@metric m\n@goal m\n"
SUM = " + ".join(f"x{i}" for i in range(30))
WEIGHTED = " + ".join(f"{i + 3}*x{i}" for i in range(30))


def spec_of(domain, constraints, count=30, more=""):
    lines = [f"@parameter x{i} {domain}" for i in range(count)]
    return parse_spec("\n".join([*lines, *(f"@constraint {c}" for c in constraints), more, GOAL]))


def chain(relation):
    return [relation.format(f"x{i}", f"x{i + 1}") for i in range(29)]


def ascends(x):
    return (np.diff(x) > 0).all()


KINDS = {
    "ordered": (("real [0 100]", chain("{} < {}")), ascends),
    "ordered integers": (("integer [1 60]", chain("{} < {}")), ascends),
    "sum": (("real [0 1]", [f"{SUM} <= 1"]), lambda x: (x.sum(axis=1) <= 1).all()),
    "equal sum": (
        ("real [0 1]", [f"{SUM} == 1"]),
        lambda x: np.allclose(x.sum(axis=1), 1, rtol=0, atol=1e-12),
    ),
    "narrow sum": (
        ("real [0 1]", [f"abs({SUM} - 1) <= 1e-6"]),
        lambda x: (np.abs(x.sum(axis=1) - 1) <= 1e-6).all(),
    ),
    "equal sum of integers": (
        ("integer [0 50]", [f"{SUM} == 100"]),
        lambda x: (x.sum(axis=1) == 100).all(),
    ),
    "ordered shares": (
        ("real [0 1]", [f"{SUM} == 1", *chain("{} < {}")]),
        lambda x: ascends(x) and np.allclose(x.sum(axis=1), 1, rtol=0, atol=1e-12),
    ),
    "divisors": (
        ("integer [1 1024]", [f"1024 % x{i} == 0" for i in range(30)]),
        lambda x: not (1024 % x).any(),
    ),
    "each divides the next": (
        ("integer [1 1024]", chain("{1} % {0} == 0")),
        lambda x: not (x[:, 1:] % x[:, :-1]).any(),
    ),
    "forbidden pairs": (
        ("choice [a b c]", chain("{} != {}") + chain("not ({} == a and {} == b)")),
        lambda x: np.diff(x).all() and not ((x[:, :-1] == 0) & (x[:, 1:] == 1)).any(),
    ),
    "two equal sums of integers": (
        ("integer [0 100]", [f"{SUM} == 60", f"{WEIGHTED} == 1001"]),
        lambda x: (x.sum(axis=1) == 60).all() and (x @ np.arange(3, 33) == 1001).all(),
    ),
    "each twice the last": (
        ("integer [1 8388608]", chain("{1} == 2*{0}")[:5], 6),
        lambda x: (x[:, 1:] == 2 * x[:, :-1]).all(),
    ),
    "a product": (
        ("integer [1 1024]", ["x0*x1*x2*x3 == 720720"], 4),
        lambda x: (x.prod(axis=1) == 720720).all(),
    ),
    "a sphere": (
        ("real [-1 1]", ["x0**2 + x1**2 + x2**2 == 1"], 3),
        lambda x: np.allclose(np.square(x).sum(axis=1), 1, rtol=0, atol=1e-12),
    ),
}


def search(spec, policy, rounds, size):
    """The goal is the distance to the first job, whose own result is withheld."""
    study, made = Study(spec, policy, seed=4), []
    first = study.ask(1)
    for _ in range(rounds):
        jobs = study.ask(size)
        made.append(jobs.params)
        offsets = spec.space.to_unit(jobs.params) - spec.space.to_unit(first.params)
        study.tell(jobs.ids, np.square(offsets).sum(axis=1))
    return study, np.vstack(made)


@pytest.mark.parametrize("kind", KINDS)
def test_jobs_keep_tight_constraints_and_differ(kind):
    arguments, holds = KINDS[kind]
    spec = spec_of(*arguments)
    study, params = search(spec, "auto", 2, 30)
    assert (len(params), holds(params), spec.space.contains(params).all()) == (60, True, True)
    assert len(np.unique(params, axis=0)) > 30
    assert holds(spec.space.row(study.best().params)[None].round(14))


@pytest.mark.parametrize("policy", POLICIES)
def test_every_policy_keeps_an_equality(policy):
    arguments, holds = KINDS["ordered shares"]
    _, params = search(spec_of(*arguments), policy, 4, 60)
    assert (len(params), holds(params)) == (240, True)


def test_auto_converges_on_an_equality_and_still_sees_that_there_is_no_noise():
    study, _ = search(spec_of("real [0 1]", ["x0 + x1 + x2 + x3 == 1"], 4), "auto", 20, 25)
    best = study.best()
    assert best.goal < 1e-8
    assert best.interval == (best.goal, best.goal)


def test_random_jobs_spread_evenly_over_an_ordered_space():
    params = Study(spec_of("real [0 31]", chain("{} <= {}")), "rnd").ask(300).params
    # The k-th smallest of 30 uniform numbers has the mean k.
    assert np.abs(params.mean(axis=0) - np.arange(1, 31)).max() < 0.6


def test_a_known_setting_leads_to_others_that_no_search_would_find():
    spec = spec_of("real [0 1]", ["floor(x0*1e9) % 1e9 == 123456789 or x0 > 2"], 2)
    study = Study(spec, "rnd")
    study.observe([[0.1234567895, 0.5]], [1])
    params = study.ask(20).params
    assert (np.floor(params[:, 0] * 1e9) == 123456789).all()
    assert len(np.unique(params[:, 1])) == 20


def test_ordered_choices_with_hardly_any_room_are_found():
    powers = " ".join(str(2**power) for power in range(32))
    params = Study(spec_of(f"choice [{powers}]", chain("{} < {}")), "rnd").ask(10).params
    assert (ascends(params), len(np.unique(params, axis=0)) > 5) == (True, True)


def test_no_job_is_made_without_time_to_run():
    jobs = Study(spec_of("real [0 1]", [], 1, "@time_limit x0 - 0.3"), "rnd").ask(50)
    assert jobs.bound_flops == pytest.approx((jobs.params[:, 0] - 0.3) * 2.5e9)


def test_a_format_cannot_break_a_constraint():
    command = "@let rest = 1 - x0 - x1\n@command p {x0:.1f} {x1:.2f} {rest:.1f}"
    spec = spec_of("real [0 1]", ["rest >= 0.14"], 2, command)
    jobs = Study(spec, "rnd").ask(300)
    values = spec.job_values(jobs.params, jobs.cases, jobs.seeds, {"rest"})
    printed = np.array([spec.words(spec.command, each)[1:] for each in values], dtype=float)
    assert (printed[:, :2] == jobs.params).all()
    assert printed[:, 2].min() == 0.2


def test_a_finite_space_runs_each_legal_setting_and_no_other():
    study = Study(spec_of("choice [0.1 0.2 0.3]", ["x0 + x1 <= 0.3"], 2), "rnd")
    assert sorted(study.ask(3).params.tolist()) == [[0, 0], [0, 1], [1, 0]]


@pytest.mark.parametrize("rule", ["@constraint box >= atoms", "@let side = sqrt(box - atoms)"])
def test_an_impossible_case_is_passed_over_with_one_warning(rule, caplog):
    text = f"@parameter box integer [1 100]\n@cases c.csv\n{rule}\n{GOAL}"
    study = Study(parse_spec(text, cases="name,atoms\na,10\nb,5000\nc,100\n"), "rnd")
    jobs = [study.ask(1) for _ in range(30)]
    assert {job.cases[0] for job in jobs} == {0, 2}
    assert all(job.params[0, 0] >= (10, 0, 100)[job.cases[0]] for job in jobs)
    assert ["case 2" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(
    ("domain", "constraints", "is_proven"),
    [
        ("real [0 1]", [*chain("{} < {}"), "x29 < x0"], True),
        ("real [0.1 1]", [f"{SUM} == 1"], True),
        ("integer [1 29]", chain("{} < {}"), True),
        ("integer [0 1000]", ["2*x0 + 4*x1 - 6*x2 == 7"], True),
        ("integer [2 96]", ["97 % x0 == 0"], True),
        ("choice [a b]", ["x0 != x1", "x1 != x2", "x2 != x0"], True),
        ("real [-1 1]", ["x0**2 + x1**2 > 2.5"], True),
        ("real [0 1]", ["x0*(1 - x0) > 0.3"], False),
    ],
)
def test_constraints_that_nothing_meets_are_refused(domain, constraints, is_proven):
    with pytest.raises(InfeasibleError, match="keep @constraint") as caught:
        Study(spec_of(domain, constraints), "rnd").ask(1)
    assert caught.value.is_proven == is_proven
