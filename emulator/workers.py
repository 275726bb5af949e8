"""Running trials on all cores, or on a Dask cluster."""

import logging
import multiprocessing
import os
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError, ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool

from emulator.trial import Rows, Trial, run_trial
from specs import InputError, KotreeError

_CONNECT_SECONDS = 10
_log = logging.getLogger(__name__)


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
    try:
        import distributed
    except ImportError as error:
        raise InputError("--scheduler needs Dask: install kotree's 'cluster' extra") from error
    # It logs its own tracebacks for a lost scheduler, which we report in one line.
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the Dask scheduler at {address}: {error}") from error
    with client:
        try:
            if trials and not client.nthreads():
                _log.warning("the Dask scheduler at %s has no workers yet; waiting", address)
            futures = [client.submit(_work, trial, key=f"trial-{trial.key}") for trial in trials]
            for future in distributed.as_completed(futures):
                yield future.result()
        except distributed.KilledWorker as error:
            raise KotreeError(
                "a trial killed several workers, perhaps for lack of memory; run again to resume"
            ) from error
        except Exception as error:
            # What a closed client raises depends on Dask's version.
            if client.status == "running" and not isinstance(error, CancelledError | OSError):
                raise
            raise KotreeError(
                f"lost the Dask scheduler at {address}; run again to resume"
            ) from error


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
