import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from assessment.forecast import load_model
from specs import InputError
from tests.support.forecasts import energy_model, series_model


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def rewrite(path, card_changes=(), **more):
    with np.load(path) as stored:
        arrays = dict(stored)
    arrays["card"] = json.dumps(json.loads(str(arrays["card"])) | dict(card_changes))
    with path.open("wb") as file:
        np.savez(file, **arrays | more)


@pytest.fixture
def model():
    series_model("p.model", "power", "power_w", 100)
    return Path("p.model")


def test_the_card_says_what_the_model_is(model):
    card = load_model(model).card
    assert (card.inputs, card.units) == (["power_w"], {"power_w": "W"})
    assert card.validation["rmse"] == pytest.approx(2, rel=0.15)


def test_loading_runs_no_code(model):
    rewrite(model, bias=np.array([Payload()], dtype=object))
    Path("pickled").write_bytes(pickle.dumps(Payload()))
    for path in (model, Path("pickled")):
        with pytest.raises(InputError, match="not a model file"):
            load_model(path)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("changes", "message"), [({"format": 3}, "newer kotree"), ({"kind": "os"}, "do not know")]
)
def test_a_model_from_the_future_is_refused(model, changes, message):
    rewrite(model, changes)
    with pytest.raises(InputError, match=message):
        load_model(model)


def test_a_study_with_a_forest_and_a_baseline_loads_no_optional_library(model):
    energy_model("e.model", lambda x: 1 + x)
    spec = "@parameter x real [0 9]\n@forecast j e.model\n@forecast w p.model\n@goal j + w*x"
    program = (
        f"import sys, generator, specs; s = generator.Study(specs.parse_spec({spec!r}));"
        "s.tell(s.ask(5).ids, []); print({'torch', 'sklearn'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
