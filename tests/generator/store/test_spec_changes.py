import logging
from pathlib import Path

import numpy as np
import pytest

from generator import Outcomes, State
from generator.batches import Purpose
from generator.store.reader import StudyReader
from generator.store.writer import StudyWriter
from generator.trust.held import Review
from generator.views.status import read_status
from kotree.tree import REACH
from specs import InputError, parse_spec
from tests.support.studies import exported

SPEC = """
@application sweep
@parameter x real [-5 5]
@parameter n integer [1 9]
@parameter mode choice [fast exact]
@let size = 2*n
@command sweep --x {x} --size {size} --mode {mode} --rate 0.5
@metric error
@metric cost
@fail cost > 8
@goal error
"""
X, ERROR = "@parameter x real [-5 5]\n", "@metric error\n"
RATE = ("@let", "@parameter rate real [0.1 1] was 0.5\n@let", "--rate 0.5", "--rate {rate}")
KEPT = {
    "a wider range": (("[-5 5]", "[-50 50]"), "@parameter x is now real [-50 50], and was real"),
    "a narrower range": (("[-5 5]", "[0 2]"), "@parameter x is now real [0 2]"),
    "a range far narrower": (("[-5 5]", "[1 1.000000001]"), "@parameter x is now"),
    "a log scale": (("[-5 5]", "[0.1 5] log"), "@parameter x is now real [0.1 5] log"),
    "a new goal": (("@goal error", "@goal maximize cost"), "@goal is now maximize cost"),
    "a new parameter": (RATE, "new: @parameter rate real [0.1 1] was 0.5"),
    "one that a let now uses": (
        ("@let size = 2*n", "@parameter k integer [1 4] was 2\n@let size = k*n"),
        "@let size is now k*n",
    ),
    "parameters in another order": ((X, "", "@let", f"{X}@let", "[1 9]", "[1 10]"), "n is now"),
    "an integer made real": (("n integer", "n real"), "@parameter n is now real"),
    "choices added and moved": (("[fast exact]", "[exact rough fast]"), "[exact rough fast]"),
    "a new metric": ((ERROR, f"@metric memory\n{ERROR}"), "new: @metric memory"),
    "a tolerance": ((ERROR, "@metric error within 5%\n"), "is now in a standard form within 5%"),
    "a metric dropped": (("@metric cost\n@fail cost > 8", ""), "removed: @metric cost"),
}
REFUSED = {
    "depend on the parameter x": (X, "", "--x {x}", ""),
    "no value for rate": ("@let", "@parameter rate real [0 1]\n@let"),
    "so write: was 0.5": (*RATE, "was 0.5", "was 0.25"),
    "had 0.5 for rate": (*RATE, "was 0.5", "was 0.25", "{rate}", "{rate:.2f}"),
    "had rate for flag": (
        *("@let", "@parameter flag choice [rate speed] was speed\n@let"),
        *("--rate", "--{flag}"),
    ),
    "of the type real": ("x real", "x integer"),
    "the choice exact": ("[fast exact]", "[fast]"),
    "given size = 2*n": ("2*n", "3*n"),
    "would not count as loss": ("error", "loss"),
    "the application sweep": ("@application sweep", "@application other"),
}


def edited(*pairs):
    text = SPEC
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return parse_spec(text)


def ask(store, study, count):
    jobs = study.ask(count)
    store.record_jobs(jobs, "test", Purpose.SEARCH, 0)
    return jobs


def finish(store, study, jobs):
    """The program: its error is x squared, and its cost is n."""
    spec = study.spec
    x, n = (jobs.params[:, spec.space.names.index(name)] for name in ("x", "n"))
    metrics = np.column_stack([{"error": x**2, "cost": n}.get(m, -x) for m in spec.metric_names])
    news = study.model.screen(
        Outcomes.of(jobs.ids, State.SUCCEEDED, len(spec.metrics), metrics=metrics)
    )
    store.record_review(Review(news), 0)
    study.learn(news)


def begin(db="k.db", spec=None):
    """Leaves 200 jobs done and 20 out."""
    with StudyWriter.claim(db, spec or edited(), "sweep", policy="rnd") as store:
        study = store.load()
        finish(store, study, ask(store, study, 200))
        ask(store, study, 20)
        store.snapshot(study)
        return exported(store)


@pytest.mark.parametrize("edit", KEPT)
def test_an_edit_keeps_the_stored_results_and_takes_late_ones(edit, caplog):
    caplog.set_level(logging.INFO)
    before, (pairs, said) = begin(), KEPT[edit]
    with StudyWriter.claim("k.db", spec := edited(*pairs)) as store:
        study = store.load()
        finish(store, study, store.open_jobs("test", submitted=False))
        new = ask(store, study, 50)
        finish(store, study, new)
        after, status, replayed = exported(store), read_status(store), store.load()
    assert said in caplog.text
    assert any(said in change for change in status.spec_changes)
    shared = ["x", "n", "mode", "error"]
    assert [[row[c] for c in shared] for row in after[:200]] == [
        [row[c] for c in shared] for row in before[:200]
    ]
    assert [row["error"] for row in after] == [row["x"] ** 2 for row in after]
    assert (status.open, spec.space.contains(new.params).all()) == (0, True)
    best = spec.space.row(study.best().params)
    assert (spec.space.contains(best[None]).all(), replayed.best()) == (True, study.best())
    # On two of the scales, some old points have no place.
    placed = {
        "a range far narrower": lambda x: abs(x - 1) <= REACH * 1e-9,
        "a log scale": lambda x: x > 0,
    }
    kept = [row for row in after if placed.get(edit, lambda x: True)(row["x"])]
    assert study.model.evidence.count == len(kept)
    assert (50 < len(kept) < 270) if edit in placed else len(kept) == 270


def test_old_results_have_the_former_value_even_after_the_spec_drops_it(db):
    begin(db)
    for spec in (edited(*RATE), edited(*RATE, " was 0.5", "")):
        with StudyWriter.claim(db, spec) as store:
            assert {row["rate"] for row in exported(store)} == {0.5}


def test_a_former_value_may_have_no_place_on_a_later_scale():
    begin()
    for domain in ("[0 1] was 0", "[0.1 1] log"):
        with StudyWriter.claim(
            "k.db", edited("@let", f"@parameter rate real {domain}\n@let")
        ) as store:
            assert ({row["rate"] for row in exported(store)}, store.load().model.jobs.next_id) == (
                {0},
                220,
            )


def test_a_goal_on_a_new_metric_counts_old_results_neither_for_nor_against():
    failed = sum(row["state"] == "failed" for row in begin())
    spec = edited(ERROR, f"@metric memory\n{ERROR}", "@goal error", "@goal memory")
    with StudyWriter.claim("k.db", spec) as store:
        study = store.load()
        assert (study.model.record.loss, study.model.evidence.failures) == (np.inf, failed)
        finish(store, study, ask(store, study, 200))
    assert study.best().params["x"] > 4


def test_results_that_came_while_a_metric_was_dropped_survive_its_return():
    failed = sum(row["state"] == "failed" for row in begin())
    with StudyWriter.claim("k.db", edited(*KEPT["a metric dropped"][0])) as store:
        finish(store, store.load(), store.open_jobs("test", submitted=False))
    with StudyWriter.claim("k.db", edited()) as store:
        assert store.load().model.evidence.failures == failed


def test_a_looser_rule_brings_back_what_it_had_failed():
    assert any(row["state"] == "failed" for row in begin())
    with StudyWriter.claim("k.db", edited("cost > 8", "cost > 9")) as store:
        assert store.load().model.evidence.failures == 0


@pytest.mark.parametrize("limit", [3, 9])
def test_an_export_follows_todays_rule(limit):
    begin()
    with StudyWriter.claim("k.db", edited("cost > 8", f"cost > {limit}")) as store:
        rows = exported(store)
    failed, succeeded = ("failed", f"@fail cost > {limit}"), ("succeeded", "")
    expected = [failed if row["n"] > limit else succeeded for row in rows[:200]]
    assert [(row["state"], row["reason"]) for row in rows] == expected + [("open", None)] * 20


@pytest.mark.parametrize("reason", REFUSED)
def test_an_edit_that_changes_what_results_mean_is_refused(reason):
    begin()
    with pytest.raises(InputError) as caught:
        StudyWriter.claim("k.db", edited(*REFUSED[reason]), "sweep")
    assert reason in str(caught.value)
    with StudyReader.open("k.db") as stored:
        assert (stored.spec.text, stored.load().model.evidence.count) == (SPEC, 200)


def test_before_the_first_job_anything_may_change():
    for spec in (edited(), edited("x real", "x integer", "error", "loss")):
        with StudyWriter.claim("k.db", spec) as store:
            assert (store.load().spec, read_status(store).spec_changes) == (spec, [])


def test_cases_are_stored_and_may_only_grow():
    Path("c.csv").write_text("name,w\na,1.50\nb,2\n")
    begin(spec=edited("@goal", "@cases c.csv\n@goal"))
    Path("c.csv").write_text("name;w\na;1,5\nb;2\nc;3\n")
    with StudyWriter.claim("k.db", edited("@goal", "@cases c.csv\n@goal")) as store:
        assert read_status(store).spec_changes == ["@cases is now 3 rows, and was 2 rows"]
    Path("c.csv").write_text("name\nb\na\nc\n")
    with pytest.raises(InputError, match="cases differ, since name was 'a' in case 1"):
        StudyWriter.claim("k.db", edited("@goal", "@cases c.csv\n@goal"))
    Path("c.csv").unlink()
    with StudyReader.open("k.db") as stored:
        assert len(stored.spec.cases) == 3
