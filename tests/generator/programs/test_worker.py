"""What a cluster's node sends back."""

import zipfile
from pathlib import Path

from generator.programs import worker


def test_an_output_is_cut_to_its_ends_unless_its_size_is_a_metric():
    Path("root/job").mkdir(parents=True)
    for name in ("stdout", "stderr", "job/log", "job/data"):
        Path("root", name).write_bytes(bytes(100))
    order = worker.Order(0, [], {}, [], None, 1, ["log", "data"], ["stdout", "data"], 10)
    worker._pack(order, Path("root"), worker.Report("node"), Path("0.zip"))
    with zipfile.ZipFile("0.zip") as archive:
        sizes = {each.filename: each.file_size for each in archive.infolist()}
    del sizes[worker.REPORT]
    assert sizes == {"stdout": 100, "stderr": 20, "job/log": 20, "job/data": 100}
