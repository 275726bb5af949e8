"""What `best` and the end of `run` say of real programs."""

import csv
import json
import shlex
import sqlite3
import subprocess
from pathlib import Path

import pytest

from tests.support.command import kotree, kotree_json

PARAMETER = "@parameter x real [0 1] default 0.9\n"
# The ratio is exact, and the speed is not.
PACKER = """awk -v x=$1 -v s=$2 'BEGIN {
    srand(s); printf "ratio=%.12g\\nspeed=%g\\n", 4.359 - (x - 0.3)^2, 100 + 20 * rand() }'
"""
# Greed helps a little, until the hard cases fail.
SOLVER = """awk -v x=$1 -v size=$2 'BEGIN {
    if (size > 5 && x > 0.5) exit 1; printf "work=%.12g\\n", size * (1 - x / 10) }'
"""


def run_packer(goal, *options):
    Path("p.sh").write_text(PACKER)
    command = "@command sh p.sh {x} {seed}\n@metric ratio\n@metric speed\n"
    Path("s.kotree").write_text(f"{PARAMETER}{command}@goal maximize {goal}\n")
    finished = kotree("run", "s.kotree", "--workers=1", *options)
    assert finished.code == 0, finished.err
    return finished.out


def exported():
    return list(csv.DictReader(kotree("export").out.splitlines()))


def test_an_exact_metric_is_shown_exactly_beside_a_noisy_one():
    said = run_packer("ratio * (100 + speed / 100)", "--jobs=120", "--seed=1")
    best = kotree_json("best")
    output = subprocess.run(best["command"], capture_output=True, text=True, check=True).stdout
    ratio = output.split()[0].removeprefix("ratio=")
    assert f"{ratio} exact" in " ".join(said.split())
    assert shlex.join(best["command"]) in said
    low, high = best["metric_intervals"]["speed"]
    assert low < 110 < high
    assert f"confirmed by {best['count']} runs" in said
    confirming = [row for row in exported() if row["purpose"] == "confirm"]
    assert sum(float(row["x"]) == best["params"]["x"] for row in confirming) == best["count"]

    true_gain = (0.6**2 - (best["params"]["x"] - 0.3) ** 2) * 101.1
    assert best["gain_interval"][0] < true_gain < best["gain_interval"][1] < 1.05 * true_gain
    assert "Its gain over the default settings is" in said


def test_top_lists_the_best_settings_in_order():
    run_packer("ratio", "--jobs=60")
    ratios = sorted({(float(row["ratio"]), row["x"]) for row in exported()}, reverse=True)
    top = kotree_json("best", "--top=3")["top"]
    assert [each["goal"] for each in top] == [ratio for ratio, _ in ratios[:3]]
    assert "The best settings, in order:" in kotree("best", "--top=3").out


def test_an_estimate_under_another_policy_says_that_it_is_unconfirmed():
    said = run_packer("speed", "--jobs=40", "--policy=koe")
    assert "That is unconfirmed" in said
    assert {row["purpose"] for row in exported()} == {"default", "search"}


def test_a_summary_that_an_earlier_release_stored_is_not_taken_for_confirmed():
    run_packer("speed", "--jobs=100")
    best = kotree_json("best")
    with sqlite3.connect("kotree.db") as connection:
        fields = json.loads(connection.execute("SELECT content FROM digests").fetchone()[0])
        kept = "params", "interval", "count", "observed_params", "observed_goal"
        fields["best"] = {name: fields["best"][name] for name in kept} | {"goal": -990}
        connection.execute("UPDATE digests SET content = ?", [json.dumps(fields)])
    connection.close()
    assert kotree_json("best") == best


def test_a_setting_that_fails_the_hard_cases_is_not_preferred_and_the_sweep_is_summed_up():
    Path("p.sh").write_text(SOLVER)
    Path("cases.csv").write_text("name,size\nsmall,1\nlarge,10\ntiny,0.5\nhuge,100\n")
    command = "@cases cases.csv\n@command sh p.sh {x} {size}\n@metric work\n@goal work\n"
    Path("s.kotree").write_text(PARAMETER + command)
    said = kotree("run", "s.kotree", "--workers=1", "--jobs=150", "--each-case").out
    best = kotree_json("best")
    assert 0.25 < best["params"]["x"] <= 0.5
    assert best["goal"] == pytest.approx(111.5 / 4 * (1 - best["params"]["x"] / 10))
    assert best["failure_rate"] == 0
    assert best["observed_goal"] == min(float(row["work"]) for row in exported() if row["work"])
    assert "All 4 cases ran once at the best settings" in said
    assert [*best["each_case"]["metrics"]["work"].values()][-1] == "huge"
