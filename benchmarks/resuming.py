"""A file of finished runs, so that a long benchmark can be stopped and started again."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

HELP = "a line a run; runs that it has are skipped, so start a new one when the code changes"


class Finished:
    """Several processes may share the file, each with seeds of its own."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        lines = path.read_text().splitlines() if path and path.exists() else []
        self._found = {json.dumps(key): figures for key, figures in map(json.loads, lines)}

    def figures(self, key: list[object], run: Callable[[], Any]) -> Any:
        """What `run` returns, or returned before. `key` must have all that this depends on."""
        text = json.dumps(key, default=str)
        if text not in self._found:
            self._found[text] = run()
            if self._path:
                with self._path.open("a") as file:
                    file.write(f"[{text}, {json.dumps(self._found[text])}]\n")
        return self._found[text]
