from pathlib import Path

import pytest

from tests.support.command import kotree, kotree_json


@pytest.fixture(autouse=True)
def _samples(_in_scratch_directory):
    Path("s.kotree").write_text(
        '@parameter x real [0 1]\n@metric press from log.md column "Press"\n'
        '@metric wall from stderr after "real" in seconds\n@metric bytes from a.zst size\n'
        "@goal press"
    )
    Path("log.md").write_text("Step Press\n0 1.5\n9 2.5\ndone\n")
    Path("e=1.txt").write_text("\nreal\t1m48.250s\n")
    Path("a.zst").write_bytes(b"\x1f\x8b\x08 no gzip")


def check(*samples):
    return "check", "s.kotree", *(word for sample in samples for word in ("--output", sample))


def test_one_sample_for_each_source():
    found = kotree_json(*check("log.md", "stderr=e=1.txt", "a.zst"))
    assert found["output"] == {"press": 2.5, "wall": 108.25, "bytes": 11}
    assert found["output_lines"]["press"] == {"file": "log.md", "line": 3, "text": "9 2.5"}
    shown = kotree(*check("log.md", "e=1.txt", "a.zst")).out
    assert "wall   e=1.txt:2: real 1m48.250s" in shown
    assert shown.endswith("would read:\n  press  2.5\n  wall   108.25\n  bytes  11\n")
    assert "the size of a.zst" in shown


def test_a_source_with_no_sample_is_not_tried():
    finished = kotree(*check("log.md=log.md"))
    assert (finished.code, "not tried; add --output stderr=FILE" in finished.out) == (0, True)


@pytest.mark.parametrize(
    ("samples", "reason"),
    [
        (["log.md"], "--output SOURCE=FILE"),
        (["stdrr=log.md"], "did you mean 'stderr'"),
        (["stderr=absent"], "no file absent"),
        (["log.md", "log.md=a.zst"], "two samples"),
        (["s.kotree", "e=1.txt"], "which output each sample is"),
    ],
)
def test_samples_that_cannot_be_used(samples, reason):
    finished = kotree(*check(*samples))
    assert (finished.code, reason in finished.err) == (2, True)


def test_metrics_with_no_from_are_looked_for_in_a_jobs_order():
    Path("s.kotree").write_text("@parameter x real [0 1]\n@score rate\n@metric m\n@goal m")
    for name, value in (("a", 1), ("b", 2), ("c", 3)):
        Path(name).write_text(f"m={value}\n")
    assert kotree_json(*check("stderr=a", "stdout=b"))["output"] == {"m": 2}
    assert kotree_json(*check("stdout=b", "score=c"))["output"] == {"m": 3}
