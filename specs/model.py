"""An application model: formulas that stand in for the program in the emulator."""

import zlib
from collections.abc import Iterable

import numpy as np

from specs.arrays import Floats, Ints
from specs.cursor import NAME, Cursor
from specs.errors import SpecError
from specs.expression import NOISE, Names, Reference, parse_model_expression
from specs.spec import Formula, Spec

TIME, FAIL = "time", "fail"


def parse_formulas(cursor: Cursor, names: Names, *, may_scale: bool) -> list[Formula]:
    """The statements on the rest of a line."""
    formulas = []
    while not cursor.at_end:
        place = cursor.place
        target = cursor.expect(rf"\${NAME}", "a formula, such as $time=60;")[1:]
        scales = cursor.expect(r"[*+]?=", "'='") == "*="
        if scales and not may_scale:
            raise SpecError("*= scales the whole sum, so it belongs under @model", place)
        formulas.append(Formula(target, scales, parse_model_expression(cursor, names), place))
        if not cursor.at_end:
            cursor.expect(";", "';'")
    return formulas


def simulate(spec: Spec, params: Floats, cases: Ints, seeds: Ints) -> dict[str, Floats]:
    """Each target's value for these jobs. The noise depends on a job's seed alone."""
    known: dict[str, Floats] = {}
    outer = spec.lookup(params, cases)
    targets = dict.fromkeys(formula.target for formula in spec.model)
    terms = (r.place for f in spec.model for r in f.expression.references if r.name == NOISE)
    streams = {place: f"noise {number}" for number, place in enumerate(terms)}

    def lookup(reference: Reference) -> Floats:
        if reference.name == NOISE:
            stream = streams[reference.place]
            radius = np.sqrt(-2 * np.log(uniform(seeds, stream)))
            normal: Floats = radius * np.cos(2 * np.pi * uniform(seeds, f"{stream} angle"))
            return normal
        return total(reference.name) if reference.name in targets else outer(reference)

    def values(target: str, scales: bool) -> Iterable[Floats]:
        own = (f for f in spec.model if (f.target, f.scales) == (target, scales))
        return (formula.expression.evaluate(lookup, len(params)) for formula in own)

    def total(target: str) -> Floats:
        if target not in known:
            known[target] = sum(values(target, scales=False), np.zeros(len(params)))
            for factor in values(target, scales=True):
                known[target] *= factor
        return known[target]

    with np.errstate(all="ignore"):
        return {target: total(target) for target in targets}


def uniform(seeds: Ints, stream: str) -> Floats:
    """A number in (0, 1) for each seed, the same whatever batch the seed is in. SplitMix64."""
    mixed = (seeds.astype(np.uint64) + (zlib.crc32(stream.encode()) << 32)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    mixed = (mixed ^ mixed >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> 27) * np.uint64(0x94D049BB133111EB)
    return (((mixed ^ mixed >> 31) >> 12).astype(np.float64) + 0.5) / 2**52
