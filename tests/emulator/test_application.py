import json
from pathlib import Path

import numpy as np
import pytest

from emulator.application import load_application
from specs import InputError, parse_spec

SPEC = "@parameter n integer [1 9]\n@parameter c choice [16 32]\n@metric loss\n@goal loss\n"
CACHE = [
    {"n": 1, "c": 16, "loss": 0.5, "time": 60, "times": [1, 2]},
    {"n": 9, "c": 32, "loss": 0.25, "time": 600},
    {"n": 9, "c": 16, "loss": "RuntimeFailedConfig", "time": 5},
]


@pytest.mark.parametrize(
    "texts",
    [
        ["time,c,n,loss\n60,16,1,0.5\n600,32,9,0.25\n5,16,9,\n"],
        ["1,16,0.5,60\n9,32,0.25,600\n9,16,nan,5\n"],
        ["1.0\t16.0\n9.0\t32.0\n9.0\t16.0\n", "0.5\t60\t7\n0.25\t600\t7\nnan\t5\t7\n"],
        [json.dumps({"cache": dict(enumerate(CACHE))})],
    ],
)
def test_a_job_gets_the_nearest_measured_run(texts):
    paths = [Path(f"t{index}") for index in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    runs = load_application(parse_spec(SPEC), paths)(
        np.array([[2.0, 0], [8, 1], [9, 0]]), np.full(3, -1), np.arange(3)
    )
    assert (runs.seconds.tolist(), runs.crashes.tolist()) == ([60, 600, 5], [False, False, True])
    assert runs.metrics[:2, 0].tolist() == [0.5, 0.25]


def test_formulas_in_a_second_file_and_the_chance_of_a_crash():
    Path("m").write_text("@parameter n\n  $time=$n*$c; $loss=1; $fail=$n/10;\n")
    runs = load_application(parse_spec(SPEC), [Path("m")])(
        np.tile([3.0, 1], (9000, 1)), np.full(9000, -1), np.arange(9000)
    )
    assert (set(runs.seconds), runs.crashes.mean()) == ({96}, pytest.approx(0.3, abs=0.02))


def test_a_missing_formula_is_named():
    with pytest.raises(InputError, match=r"\$loss="):
        load_application(parse_spec(SPEC + "@model\n$time=1;"))
