"""What `kotree forecast predict wait` is asked, and what it answers."""

import logging
import math
from typing import Any

import numpy as np

from assessment.forecast.wait import CLASS_NAMES, INPUTS, WaitModel
from assessment.forecast.wait.log import REQUEST
from assessment.forecast.wait.replay import NO_JOB, States
from assessment.forecast.wait.variables import RUNNING, VARIABLES, WAITING, variables
from kotree_cli import flags, text
from kotree_cli.text import tabulated
from specs import InputError
from specs.arrays import Floats
from specs.errors import quoted, suggest
from specs.text import to_float

_log = logging.getLogger(__name__)

_MOST_NOTICED = 8
_STATES = {RUNNING: "running", WAITING: "waiting"}
_SHOWN = ("user_id", "request_core", "request_time", "wait_time", "run_time")
Document = dict[str, Any]


def parse_request(text: str) -> list[float]:
    """From `cores=16,request_time=3600`, with NaN for what is not said."""
    request = dict.fromkeys(INPUTS, math.nan)
    for item in flags.listed([text]):
        name, _, value = (part.strip() for part in item.partition("="))
        if name not in request:
            raise InputError(f"--request has no {quoted(name)}{suggest(name, INPUTS)}")
        if not math.isnan(request[name]):
            raise InputError(f"--request has {name} twice; repeat the flag for a second job")
        try:
            request[name] = to_float(value)
        except ValueError:
            request[name] = math.nan
        if not 0 <= request[name] < 1e15:
            raise InputError(f"--request needs a number from 0 for {name}, not {quoted(value)}")
    if not request["cores"] >= 1:
        raise InputError("--request needs at least one core, as in cores=16,request_time=3600")
    return list(request.values())


def show(model: WaitModel, states: States, as_json: bool) -> None:
    if states.targets["cores"].max() > (most := model.card.settings["most_cores"]) > 0:
        _log.warning("no job that the model learned from asked for over %d cores", most)
    outlooks = _outlooks(model, states)
    counts = {
        name: round(states.measure("all", name, np.arange(1))[0]) for name in _STATES.values()
    }
    if as_json:
        text.print_json({"kind": "wait", "method": model.card.method, **counts, "jobs": outlooks})
        return
    print(f"{text.counted(counts['waiting'], 'job')} waiting, and {counts['running']:,} running.")
    for outlook in outlooks:
        print(_text(outlook))


def _outlooks(model: WaitModel, states: States) -> list[Document]:
    rows = np.arange(len(states.targets))
    forecast, attention = model.forecast(states, rows), model.attention(states, rows)
    return [
        {
            "job": int(target["number"]),
            "request": {name: float(target[f]) for name, f in zip(INPUTS, REQUEST, strict=True)},
            "class": int(forecast.classes[row]) + 1,
            "probabilities": forecast.probabilities[row].tolist(),
            "expected_wait": float(forecast.expected[row]),
            "actual_wait": float(target["start"] - target["submit"]),
            "attention": [] if attention is None else _noticed(states, row, attention[row]),
        }
        for row, target in enumerate(states.targets)
    ]


def _noticed(states: States, row: int, attention: Floats) -> list[Document]:
    """The jobs that drew the most attention, as they stood at that moment."""
    nodes, links = variables(states, np.array([row]))[0, 1:], states.neighbours[row]
    return [
        {
            "job": int(states.jobs["number"][links[link]]),
            "attention": float(attention[link]),
            "state": _STATES.get(int(nodes[link, VARIABLES.index("status")]), "finished"),
            **{name: float(nodes[link, VARIABLES.index(name)]) for name in _SHOWN},
        }
        for link in np.argsort(-attention, kind="stable")[:_MOST_NOTICED]
        if links[link] != NO_JOB
    ]


def _text(outlook: Document) -> str:
    known = {name: value for name, value in outlook["request"].items() if value >= 0}
    named = outlook["class"]
    lines = [
        f"\nJob {outlook['job']}, with {text.settings(known)}:",
        tabulated(CLASS_NAMES, [[f"{p:.0%}" for p in outlook["probabilities"]]]),
        f"The expected wait is {text.duration(outlook['expected_wait'])}. "
        f"It is most like the jobs of class {named}, {CLASS_NAMES[named - 1]}.",
    ]
    if math.isfinite(outlook["actual_wait"]):
        lines.append(f"It did wait {text.duration(outlook['actual_wait'])}.")
    if noticed := outlook["attention"]:
        header = ("job", "attention", "state", "user", "cores", "asked for", "waited", "ran")
        lines += ["The graph network looked most at:", tabulated(header, map(_row, noticed))]
    return "\n".join(lines)


def _row(job: Document) -> list[object]:
    user, cores, *times = (job[name] for name in _SHOWN)
    counts = (f"{value:.0f}" if value >= 0 else "-" for value in (user, cores))
    durations = (text.duration(value) if value >= 0 else "-" for value in times)
    return [job["job"], f"{job['attention']:.0%}", job["state"], *counts, *durations]
