"""The `@score` command, which runs beside kotree on a job's outputs."""

import os
from collections.abc import Iterable
from pathlib import Path

from generator.programs.folders import fill, find_program, hint_at_input, is_script, locate
from generator.programs.outputs import UnreadableError
from generator.programs.processes import Supervisor
from specs import Spec

SCORE = "score"  # the source, and the file that holds it
SCORE_SECONDS = 600


class ScoreError(UnreadableError):
    """The score command failed. That is no evidence against the job's parameters."""


class Scorer:
    """Scores jobs in folders. `outputs` are names that jobs are known to return."""

    def __init__(self, spec: Spec, outputs: Iterable[str] = ()) -> None:
        self._spec, self._outputs = spec, set(outputs)
        if not spec.score[0].fields:
            find_program(spec, spec.score[0].fill({}), "@score")

    def score(self, supervisor: Supervisor, words: list[str], folder: Path) -> Path:
        """Runs the command in `folder`, and returns the file beside it with what it printed."""
        spec = self._spec
        # A file that any job has made is an output. One of that name beside the spec is left from
        # a trial by hand, and must not stand in for it. No output stands in for a script.
        names = {word for word in map(os.path.normpath, words) if not is_script(word)}
        self._outputs.update({name for name in names if os.path.lexists(folder / name)})
        located, copies = locate(spec, words, "@score", names & self._outputs)
        fill(folder, copies)
        printed, errors = folder.parent / SCORE, folder.parent / f"{SCORE}.stderr"
        ending = supervisor.run(located, folder, SCORE_SECONDS, stdout=printed, stderr=errors)
        if ending.disk_error:
            raise ScoreError(f"@score could not write to the temporary disk: {ending.disk_error}")
        if ending.code is None:
            raise ScoreError(f"@score was stopped at its time limit of {SCORE_SECONDS:g} s")
        if ending.code:
            cause = ending.cause(errors)
            raise ScoreError(f"@score failed, {cause}{hint_at_input(spec, words, folder, cause)}")
        return printed
