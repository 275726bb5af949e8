"""Stored studies whose results are known, and reading their pages."""

import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from lxml import html

from generator.store.reader import StudyReader
from generator.store.writer import StudyWriter
from generator.views.importing import import_results, read_results
from generator.views.sample import read_sample
from specs import parse_spec
from specs.tables import parse_table
from tests.support.command import kotree

# It would end a script, a string or an attribute, and is a template and a path too.
HOSTILE = "</script><img src=x onerror=alert(1)>'{{7*7}}\\/../&amp;"
PLANE = "@parameter x real [0 1]\n@parameter y real [0 1]\n@metric m\n@goal m\n"


def imported(text, db="kotree.db", name="study", **columns):
    table = parse_table(pd.DataFrame(columns).to_csv(index=False), "results")
    with StudyWriter.claim(db, parse_spec(text), name) as store:
        import_results(store, read_results(store.spec, table).rows)


def empty(text=PLANE, db="kotree.db", name="study"):
    with StudyWriter.claim(db, parse_spec(text), name):
        pass


def plane(count=400, seed=0):
    """The goal rises three times as steeply with x as with y, which makes shares of 90 and 10%."""
    x, y = np.random.default_rng(seed).random((2, count))
    return {"x": x, "y": y, "m": 3 * x + y, "cpu_time": np.full(count, 90.0)}


def sampled(db="kotree.db"):
    with StudyReader.open(db, read_only=True) as stored:
        return read_sample(stored, stored.outcome_count())


def dots_per_inch(png):
    """From each pHYs chunk, once every chunk has passed its checksum."""
    found, data = [], png.read_bytes().removeprefix(b"\x89PNG\r\n\x1a\n")
    while data:
        end = 8 + int.from_bytes(data[:4])
        assert zlib.crc32(data[4:end]) == int.from_bytes(data[end : end + 4])
        if data[4:8] == b"pHYs":
            across, up, unit = struct.unpack(">IIB", data[8:end])
            found.append((round(0.0254 * across * unit), round(0.0254 * up * unit)))
        data = data[end + 4 :]
    return found


class Document:
    def __init__(self, text):
        self.tree = html.fromstring(text)
        self.text = " ".join(self.texts("//main//*[not(self::script)]/text()"))

    def texts(self, path):
        return [" ".join(text.split()) for text in self.tree.xpath(path) if text.strip()]

    def row(self, first_cell):
        return self.texts(f'//tr[td[1]="{first_cell}"]/td//text()')[1:]

    def fact(self, label):
        return self.texts(f'//div[dt="{label}"]/dd/text()')[0]

    def chart(self, stem):
        return json.loads(self.tree.xpath(f'//*[@id="figure-{stem}"]/script/text()')[0])["chart"]

    def domain(self, stem, channel):
        return self.chart(stem)["layer"][0]["encoding"][channel]["scale"].get("domain")

    def series(self, stem, label):
        chart = self.chart(stem)
        index = next(p["value"] for p in chart["params"] if p["name"] == "names").index(label)
        layers = (one for one in chart["layer"] if one["encoding"]["color"]["datum"] == index)
        return pd.DataFrame(next(layers)["data"]["values"])


def report(*arguments):
    finished = kotree("report", *arguments)
    assert finished.code == 0, finished.err
    return Document(Path("report.html").read_text())
