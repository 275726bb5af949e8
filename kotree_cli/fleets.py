"""The fleets that `kotree run` can use."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from kotree_cli import flags

if TYPE_CHECKING:
    from generator.fleet import ManagedFleet
    from generator.store.writer import StudyWriter
    from specs import Spec

# A search learns little if most of its jobs are out at once.
_ROUNDS, _LEAST_OUT, _USUAL_OUT, _MOST_OUT = 10, 10, 100, 1000


class Where(StrEnum):
    LOCAL = "local"
    SLURM = "slurm"
    DASK = "dask"

    def default_workers(self, jobs: int | None) -> int | None:
        """The default of --workers. None on Dask, whose workers are counted as they come and go."""
        if self == Where.SLURM:
            return min(max(jobs // _ROUNDS, _LEAST_OUT), _MOST_OUT) if jobs else _USUAL_OUT
        return flags.core_count() if self == Where.LOCAL else None

    def prepared(
        self,
        spec: "Spec",
        workers: int | None,
        sbatch: str | None,
        address: str | None,
        time_limit: float | None,
        keep: Path | None,
    ) -> "Callable[[StudyWriter], ManagedFleet]":
        """Checks what needs no database, and gives the function that opens the fleet."""
        from generator.fleets.local import LocalFleet
        from specs import InputError

        if sbatch is not None and self != Where.SLURM:
            raise InputError("--sbatch goes with --fleet slurm")
        if (address is not None) != (self == Where.DASK):
            raise InputError("--fleet dask and --scheduler ADDRESS go together")
        if self == Where.LOCAL:
            local = LocalFleet(spec, workers or 1, time_limit=time_limit, keep=keep)
            return lambda store: local

        from generator import slurm
        from generator.fleets.dask import DaskFleet, Scheduler
        from generator.fleets.slurm.arrays import Options
        from generator.fleets.slurm.fleet import SlurmFleet
        from generator.programs.program import Program

        program = Program(spec, time_limit=time_limit, keep=keep)
        if address is not None:
            scheduler = Scheduler(address)
            return lambda store: DaskFleet(program, scheduler, store.token)
        options = Options.parse(sbatch or "")
        slurm.require()
        program.check_it_is_here()
        return lambda store: SlurmFleet(program, workers or 1, options, store.token)
