"""Running trials on all cores, or on a Dask cluster."""

import logging
import multiprocessing
import os
import threading
import time
from collections.abc import Generator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing

from emulator.trial import Rows, Trial, run_trial
from generator import FleetError
from generator.fleets.dask import Scheduler
from specs import KotreeError

_LOOK_SECONDS = 0.2


def run_locally(
    trials: Sequence[Trial], workers: int
) -> Generator[tuple[str, dict[str, Rows]], None, None]:
    """Yields each trial's key and tables as it finishes."""

    # The workers already fill the cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(workers, context, _end_with_parent)
    others = set(multiprocessing.active_children())
    try:
        for future in as_completed([pool.submit(_work, trial) for trial in trials]):
            yield future.result()
    except BrokenProcessPool as error:
        raise KotreeError(
            "a worker died, perhaps for lack of memory; run again to resume"
        ) from error
    finally:
        for worker in set(multiprocessing.active_children()) - others:
            worker.terminate()
        pool.shutdown(cancel_futures=True)


def run_on_cluster(
    trials: Sequence[Trial], address: str
) -> Generator[tuple[str, dict[str, Rows]], None, None]:
    """Dask runs a trial again elsewhere if its worker dies. Workers need kotree, but no files."""
    with closing(Scheduler(address)) as scheduler:
        import distributed

        try:
            with scheduler.client() as client:
                out = {client.submit(_work, trial, key=f"trial-{trial.key}") for trial in trials}
                while out:
                    scheduler.workers()  # it warns if there are none
                    time.sleep(_LOOK_SECONDS)
                    out -= (done := {future for future in out if future.done()})
                    yield from (future.result() for future in done)
        except distributed.KilledWorker as error:
            raise KotreeError(
                "a trial killed several workers, perhaps for lack of memory; run again to resume"
            ) from error
        except FleetError as error:
            raise KotreeError(f"{error}; run again to resume") from error


def _end_with_parent() -> None:
    """A pool's worker would otherwise wait for ever, if its parent is killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _work(trial: Trial) -> tuple[str, dict[str, Rows]]:
    # The tables count held-back jobs, which hundreds of runs would otherwise each report.
    logging.getLogger("generator.loop.sources").setLevel(logging.ERROR)
    return trial.key, run_trial(trial)
