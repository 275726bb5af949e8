"""Looking at real processes."""

from pathlib import Path

from tests.support.servers import wait_until


def _status(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return ["Z", "0"]


def is_running(pid):
    return _status(pid)[0] != "Z"


def children(pid):
    return [int(p.name) for p in Path("/proc").glob("[0-9]*") if int(_status(p.name)[1]) == pid]


def written_pids(count):
    """Waits until the file `pids` has this many."""
    path = Path("pids")
    wait_until(lambda: path.exists() and len(path.read_text().split()) >= count)
    return [int(word) for word in path.read_text().split()]
