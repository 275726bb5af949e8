from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support.command import kotree, kotree_json


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_names_stay_text_in_the_terminal_and_in_plots():
    hours, name = np.arange(400) // 2, "../power $\\bad{$ \x1b[31m電"
    columns = {name: np.cos(2 * np.pi * hours / 24), "fan": hours, "node": ["$a^$", "b\x07"] * 200}
    pd.DataFrame({"time": 1_700_000_000 + 3600 * hours, **columns}).to_csv("t.csv", index=False)
    finished = kotree(
        "characterize", "t.csv", "--by=node", "--unit=fan=rpm", "--figures=out", "--format=png"
    )
    assert finished.code == 0, finished.err
    assert finished.out.replace("\n", "").isprintable()
    for expected in ("24 hours", "$a^$", "fan (rpm)", "By day of the week"):
        assert expected in finished.out
    kinds = {path.stem.split("-")[0] for path in Path("out").glob("*.png")}
    assert kinds >= {"by", "correlations", "distribution", "series", "spectrum", "weekly"}


@pytest.mark.parametrize(
    "values", [[5], [5, 6], [5] * 20, list(range(20)), [0, 1] * 4, [0] * 19 + [1], [1, "", 2] * 9]
)
def test_little_data_gives_what_it_can(values):
    pd.DataFrame({"time": range(len(values)), "power": values}).to_csv("t.csv", index=False)
    known = [value for value in values if value != ""]
    document = kotree_json("characterize", "t.csv")
    assert document["distributions"]["power"]["mean"] == pytest.approx(np.mean(known))
    assert "Distributions" in kotree("characterize", "t.csv", "--report", "r.html").out
    assert "Distributions" in Path("r.html").read_text()


def test_plots_that_cannot_be_written_are_an_error():
    Path("t.csv").write_text("time,power\n1,2\n2,3\n")
    finished = kotree("characterize", "t.csv", "--figures", "t.csv")
    assert finished.code == 2
    assert "cannot write figures in t.csv" in finished.err
