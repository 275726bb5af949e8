"""Against a real BOINC project with clients attached. See docs/development.md."""

import os
from pathlib import Path

import pytest

from tests.support.command import kotree, kotree_json, started

PROJECT, SPEC = (os.environ.get(f"KOTREE_TEST_LIVE_{name}") for name in ("PROJECT", "SPEC"))


@pytest.mark.skipif(
    not (PROJECT and SPEC), reason="set KOTREE_TEST_LIVE_PROJECT and KOTREE_TEST_LIVE_SPEC"
)
def test_jobs_go_out_and_are_learned():
    arguments = [SPEC, "--project", PROJECT, "--name-prefix", "kotree_test"]
    assert kotree("doctor", *arguments).code == 0
    with started("daemon", *arguments, "--jobs", 8, "--canary", 3, "--interval", 2) as process:
        assert process.wait(1800) == 0, Path("log").read_text()
    rows = kotree_json("export")
    assert len(rows) == 8
    assert any(row["state"] == "succeeded" and row["host"] and row["cpu_time"] for row in rows)
    assert kotree_json("best")["params"]
