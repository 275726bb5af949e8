"""Running `@score` on the server, in a folder like the one that a local job leaves."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np

from generator import Jobs
from generator.programs.folders import fill
from generator.programs.job_files import JOB_FILE, Invocation
from generator.programs.outputs import UnreadableError, quoted, read_output
from generator.programs.processes import Supervisor
from generator.programs.scoring import ScoreError, Scorer
from specs import InputError, Spec
from specs.arrays import Ints


class Scores:
    """Scores results, and tells a fault of the set-up from a result that cannot be scored.

    `find_jobs` looks jobs up by their ids, and `calls` gives their files and words.
    """

    def __init__(
        self,
        spec: Spec,
        open_names: Iterable[str],
        find_jobs: Callable[[Ints], Jobs],
        calls: Callable[[Jobs], Iterable[Invocation]],
    ) -> None:
        self._scorer, self._supervisor = Scorer(spec, open_names), Supervisor()
        self._find_jobs, self._calls = find_jobs, calls
        self._successes = 0
        self._failed_at: dict[int, int] = {}  # by job, the successes before its first failure

    def close(self) -> None:
        self._supervisor.close()

    def has_failed(self, job: int) -> bool:
        return job in self._failed_at

    def of(self, job: int, outputs: Mapping[str, Path | bytes]) -> tuple[str, int]:
        """What the command printed, and its size in bytes.

        Raises:
            ScoreError: It failed, and is worth another try.
            UnreadableError: It failed again though it has scored others since, or cannot be tried.
        """
        for name in outputs:
            if os.path.isabs(name) or ".." in Path(name).parts:
                raise UnreadableError(f"the output {quoted(name)} lies outside the job's folder")
        call = next(iter(self._calls(self._find_jobs(np.array([job])))), None)
        if call is None:
            raise UnreadableError("the job is not in our database, so it cannot be scored")
        try:
            with self._supervisor.folder() as root:
                fill(root / "job", {JOB_FILE: call.job_file, **call.files, **outputs})
                printed = self._scorer.score(self._supervisor, call.score, root / "job")
                score = read_output(printed) or "", printed.stat().st_size
        except (InputError, OSError) as error:
            raise ScoreError(f"cannot run @score: {error}") from error
        except ScoreError as error:
            if self._failed_at.setdefault(job, self._successes) == self._successes:
                raise
            del self._failed_at[job]
            raise UnreadableError(str(error)) from None
        self._successes += 1
        self._failed_at.pop(job, None)
        return score
