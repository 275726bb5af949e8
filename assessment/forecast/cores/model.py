"""A trained model of the best core count: its file, and its use on a new table."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from assessment.forecast.cores.ensemble import Ensemble
from assessment.forecast.cores.examples import Examples, Reading
from assessment.forecast.cores.law import Form, Law
from assessment.forecast.cores.reader import read_any_examples
from assessment.forecast.cores.scaling_runs import ScalingRuns
from assessment.forecast.encoding import is_words, stored_word_counts
from assessment.forecast.model_file import Arrays, Card
from assessment.forecast.models import JobModel
from assessment.telemetry.columns import read_inputs
from specs import InputError, Table
from specs.arrays import Floats
from specs.tables import fold


class CoresModel(JobModel):
    def __init__(self, card: Card, chooser: Ensemble | Law) -> None:
        self.card = card
        self.levels = card.settings["levels"]
        self.reading = Reading(**card.settings["reading"])  # of the table that it learned from
        self.settings: list[str] = card.settings["settings"]  # what tells configurations apart
        self._chooser = chooser

    def predict(self, inputs: Floats) -> Floats:
        """Whole counts, among those that it learned. NaN is a missing cell or an unknown word."""
        return self._chooser.predict(inputs)

    def arrays(self) -> Arrays:
        return self._chooser.arrays()


def restore(card: Card, arrays: Arrays) -> CoresModel:
    counts, word_counts = np.asarray(arrays["counts"], np.float64), stored_word_counts(card)
    if counts.ndim != 1 or not ((counts >= 1) & (counts < 2**31) & (counts % 1 == 0)).all():
        raise ValueError("its core counts are not whole numbers")
    reading = Reading(**card.settings["reading"])
    if card.method == "law":
        form = Form(**card.settings["form"])
        model = CoresModel(card, Law(card.inputs, word_counts, reading, form, arrays))
    else:
        model = CoresModel(card, Ensemble.restore(word_counts, card.settings["members"], arrays))
    names = [card.target, *model.settings]
    names += filter(
        None, (reading.target, reading.cores, reading.time, reading.speedup, reading.program)
    )
    if not is_words(names) or not all(isinstance(count, int) for count in reading.probes or ()):
        raise ValueError("its columns or probes are not names and counts")
    if not 0 <= (reading.tolerance or 0) < 1:
        raise ValueError("its tolerance is not a share")
    return model


def advise(model: CoresModel, table: Table) -> tuple[dict[str, list[str]], Floats, list[str]]:
    """A count for each row or, where the rows are probe runs, for each configuration.

    Before the counts come the columns that tell the rows apart, as text, and after them warnings.
    """
    names, reading = model.card.inputs, model.reading
    absent = [name for name in names if not table.find(name)]
    if not reading.probes or not absent or set(absent) & set(model.settings):
        inputs = read_inputs(table, names, model.levels, model.card.units)
        return {name: table.plain_text(name) for name in names}, model.predict(inputs), []
    measure = reading.time or reading.speedup
    if not table.find(str(measure)):
        raise InputError(
            f"{table.source} has no column '{absent[0]}'. Give it, or the {measure} of runs on "
            f"{', '.join(map(str, reading.probes))} cores, one to a row"
        )
    runs = _probe_runs(model, table)
    probed = runs.curves.probe(reading.probes, has_times=bool(reading.time))
    columns = {name: runs.table.plain_text(name) for name in runs.settings}
    warnings = list(runs.warnings)
    for name in absent:
        if name not in probed or np.isnan(probed[name]).all():
            raise InputError(f"{table.source} lacks the probe runs that give {name}")
        columns[name] = ["" if np.isnan(value) else f"{value:.6g}" for value in probed[name]]
        if lacking := columns[name].count(""):
            warnings.append(f"Configurations without the probe runs that give {name}: {lacking:,}.")
    return columns, model.predict(_inputs(model, runs.table, probed)), warnings


def _probe_runs(model: CoresModel, table: Table) -> ScalingRuns:
    known = [found for name in model.settings if (found := table.find(name))]
    runs = ScalingRuns(table, model.reading, known)
    if not runs.has_repeats():
        return runs
    # What look like repeats may be different jobs, told apart by a column that is new to the model.
    own = ScalingRuns(table, model.reading).settings
    return ScalingRuns(table, model.reading, list(dict.fromkeys(known + own)))


def try_out(model: CoresModel, table: Table, reading: Reading) -> tuple[Examples, Floats]:
    """The counts for all of a table, which is read as its own was unless `reading` differs."""
    if reading.features or reading.probes is not None:
        raise InputError(
            "a saved model has its inputs, so --features and --probes do not go with it"
        )
    own = (
        replace(model.reading, time=None, speedup=None)
        if reading.time or reading.speedup
        else model.reading
    )
    given = {name: value for name, value in vars(reading).items() if value is not None}
    examples = read_any_examples(table, replace(own, features=model.card.inputs, **given))
    table = examples.table
    probed = {n: examples.inputs[:, at] for at, n in enumerate(examples.names) if not table.find(n)}
    predicted = model.predict(_inputs(model, table, probed))
    taken = set(map(fold, model.card.inputs))
    return examples.only([name for name in examples.names if fold(name) in taken]), predicted


def _inputs(model: CoresModel, table: Table, probed: Mapping[str, Floats]) -> Floats:
    def column(name: str) -> Floats:
        return read_inputs(table, [name], model.levels, model.card.units)[:, 0]

    return np.column_stack([probed[n] if n in probed else column(n) for n in model.card.inputs])
