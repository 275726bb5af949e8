import os
from pathlib import Path

import pytest

from specs.files import replacing


@pytest.mark.parametrize("durable", [False, True])
def test_a_file_is_replaced_whole(durable, monkeypatch):
    path, synced = Path("f"), []
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_size))
    with replacing(path, 0o751, durable=durable) as file:
        file.write(b"newer")
        assert path.read_bytes() == b"old"
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"newer", 0o751)
    assert (synced, os.listdir()) == ([5] * durable, ["f"])


def test_a_failed_write_leaves_the_old_file():
    Path("f").write_bytes(b"old")
    with pytest.raises(TypeError), replacing(Path("f")) as file:
        file.writelines([b"new", None])
    assert Path("f").read_bytes() == b"old"
