"""The shipped examples, on the real programs."""

import math
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support.command import kotree, kotree_json


def example(name, program):
    if not shutil.which(program):
        (pytest.fail if os.environ.get("KOTREE_TEST_REQUIRE_SERVERS") else pytest.skip)(program)
    kotree("init", "--example", name)
    assert kotree_json("check", f"{name}/{name}.kotree")["warnings"] == []
    return Path(f"{name}/{name}.kotree")


def test_minisat_runs_its_defaults_first_and_then_other_flags():
    spec = example("minisat", "minisat")
    assert kotree_json("run", spec, "--jobs", 24, "--workers", 1)["succeeded"] == 24
    rows = kotree_json("export")
    assert [row["purpose"] for row in rows[:7]] == ["default"] * 6 + ["search"]
    for row in (rows[0], next(row for row in rows if row["no_elim"] and row["geometric"])):
        options = [] if row is rows[0] else minisat_options(row)
        command = ["minisat", *options, f"minisat/{row['name']}.cnf"]
        output = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        line = next(line for line in output.splitlines() if line.startswith("conflicts"))
        assert row["conflicts"] == int(line.split()[2])
    assert {row["grow"] for row in rows if row["no_elim"]} == {0}
    assert len({row["grow"] for row in rows}) > 2


@pytest.mark.parametrize(("name", "program"), [("minisat", "minisat"), ("lammps", "lmp")])
def test_an_example_gives_the_same_results_on_every_fleet(name, program, slurm, dask):
    spec, found = example(name, program), []
    for fleet in (["local"], ["slurm"], ["dask", "--scheduler", dask.address]):
        kotree_json("run", spec, "--jobs", 2, "--db", fleet[0], "--fleet", *fleet)
        rows = kotree_json("export", "--db", fleet[0])
        found.append([row.get("conflicts") or row["pressure"] for row in rows])
    assert found[0] == found[1] == found[2]


def minisat_options(row):
    names = ("var_decay", "rnd_freq", "rfirst", "phase_saving")
    return [*(f"-{name.replace('_', '-')}={row[name]}" for name in names), "-no-luby", "-no-elim"]


def test_a_minisat_job_that_times_out_counts_as_the_penalty():
    spec = example("minisat", "minisat")
    # Twelve pigeons in eleven holes, which takes a solver of this kind hours.
    pigeons = [[11 * pigeon + hole + 1 for hole in range(11)] for pigeon in range(12)]
    holes = zip(*pigeons, strict=True)
    clauses = pigeons + [[-a, -b] for hole in holes for a in hole for b in hole if a < b]
    lines = [f"p cnf 132 {len(clauses)}", *(" ".join(map(str, [*c, 0])) for c in clauses)]
    Path("minisat/pigeons.cnf").write_text("\n".join(lines) + "\n")
    Path("minisat/instances.csv").write_text("name\nrandom120\npigeons\n")
    spec.write_text(spec.read_text().replace("@time_limit 5", "@time_limit 1"))
    kotree("try", spec)
    easy, hard = sorted(kotree_json("export"), key=lambda row: row["name"] == "pigeons")
    assert (hard["state"], hard["conflicts"]) == ("failed", None)
    expected = (math.log10(1 + easy["conflicts"]) + math.log10(1 + 1e7)) / 2
    assert kotree_json("best")["goal"] == pytest.approx(expected)


def test_lammps_gets_a_template_and_gives_the_mean_of_a_column():
    spec = example("lammps", "lmp")
    assert kotree_json("run", spec, "--jobs", 2, "--keep", "kept")["succeeded"] == 2
    for row in kotree_json("export"):
        folder = Path(f"kept/{row['job']}/job")
        assert f"fcc {row['density']}\n" in (folder / "liquid.in").read_text()
        cells = (line.split() for line in (folder / "averages.log").read_text().splitlines())
        table = np.array([each for each in cells if len(each) == 4 and each[0].isdigit()], float)
        assert len(table) == 61
        assert [row["energy"], row["pressure"]] == pytest.approx(table.mean(axis=0)[2:])


def test_zstd_beats_its_default_on_the_size_of_a_file():
    spec = example("zstd", "zstd")
    best = kotree_json("run", spec, "--jobs", 20, "--keep", "kept")["best"]
    sizes = [Path(f"kept/{job}/job/data.zst").stat().st_size for job in range(20)]
    assert [row["bytes"] for row in kotree_json("export")] == sizes
    assert best["observed_goal"] == min(sizes) < sizes[0]


def test_replica_exchange_can_be_emulated():
    kotree("init", "--example", "replica_exchange")
    spec = "replica_exchange/replica_exchange.kotree"
    finished = kotree("emulate", spec, "--hours", 12, "--host-count", 100)
    assert (finished.code, "Best settings" in finished.out) == (0, True)


def test_the_zstd_example_spans_fast_and_tight():
    example("zstd", "zstd")
    front = kotree_json("run", "zstd/speed.kotree", "--jobs", 150, "--workers", 1)["best"]["front"]
    (tightest, slowest), (_, fastest) = front[0]["goals"], front[-1]["goals"]
    assert tightest == max(row["ratio"] for row in kotree_json("export")) > 2.95
    assert fastest > 5 * slowest


def test_the_ode_example_is_biased_at_few_steps():
    kotree("init", "--example", "ode")
    setting = "birth=0.4374", "predation=0.02232", "death=1.031", "growth=0.03431"
    full, cheap = (
        kotree_json("try", "ode/ode.kotree", *setting, *more)["jobs"][0]
        for more in ([], ["steps=10"])
    )
    assert (full["steps"], round(full["misfit"], 4)) == (100_000, 0.3005)
    assert cheap["misfit"] > 1.1 * full["misfit"]
