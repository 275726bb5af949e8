"""What the loop needs from whatever runs its jobs."""

import time
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from assessment import Records
from generator.batches import Jobs, Outcomes, Replicas
from generator.bundles import Bundling
from specs import KotreeError, limits
from specs.arrays import Ints


class FleetError(KotreeError):
    """Raise it from any method of a `Fleet` that cannot be reached just now.

    Nothing is lost. `run_loop` logs the message and tries again, less and less often.

    Examples:
        >>> from specs import KotreeError
        >>> isinstance(FleetError("the queue does not answer"), KotreeError)
        True
    """


class Conditions(NamedTuple):
    """What a `Fleet` says of itself at every tick.

    Args:
        several_users (bool): Whether one user's result can be checked by another.
        version (str | None): The version of the program that hosts get. A new one widens time
            limits for a while.
        capacity (int | None): How many jobs it can run at once, if it knows. As many again are
            then kept waiting, so that no worker is idle.

    Examples:
        >>> Conditions(capacity=64)
        Conditions(several_users=False, version=None, capacity=64)
    """

    several_users: bool = False
    version: str | None = None
    capacity: int | None = None


class Fleet(Protocol):
    """Whatever runs jobs for `run_loop`: a cluster, a pool of processes, a laboratory.

    A fleet needs `submit` and `collect`. Each other method has the default that is stated there,
    whether or not the fleet inherits from this class.

    Attributes:
        name: A database keeps each fleet's open jobs apart under this.

    Examples:
        >>> from generator import State, Study, run_loop
        >>> from specs import parse_spec
        >>> class Instant(Fleet):
        ...     waiting = ()
        ...
        ...     def submit(self, jobs):
        ...         metrics = (jobs.params - 7) ** 2
        ...         self.waiting += (Outcomes.of(jobs.ids, State.SUCCEEDED, 1, metrics=metrics),)
        ...
        ...     def collect(self):
        ...         done, self.waiting = self.waiting, ()
        ...         return Outcomes.join([Outcomes.of([], State.SUCCEEDED, 1), *done])
        >>> study = Study(parse_spec("@parameter x real [0 10]\\n@metric m\\n@goal m"))
        >>> run_loop(study, Instant(), jobs=500, interval=0)
        >>> round(study.best().params["x"], 1)
        7.0
    """

    name: str = "own"

    @abstractmethod
    def submit(self, jobs: Jobs) -> None:
        """Queues jobs.

        Args:
            jobs: After a `FleetError` they come again. Do not queue one that you already have.
        """

    @abstractmethod
    def collect(self) -> Outcomes:
        """The outcomes that have come in. One that is delivered twice counts once."""

    def acknowledge(self, ids: Ints) -> None:
        """Lets the fleet forget outcomes. By default it does nothing.

        If `collect` gives each outcome again until then, a crash loses none.

        Args:
            ids: The jobs whose outcomes are now safely stored.
        """
        return

    def resume(self, jobs: Jobs) -> None:
        """Takes up a stored study's jobs after a restart. By default it submits them again.

        Args:
            jobs: Those that were submitted, and have no outcome yet.
        """
        if len(jobs):
            self.submit(jobs)

    def withdraw(self, ids: Ints) -> None:
        """Cancels jobs that have not started. By default it does nothing, and they run.

        Args:
            ids: The jobs. Report those that you cancel as `State.ABANDONED`.
        """
        return

    def records(self, since: float) -> Records | None:
        """The queue, and the events that no earlier call has returned.

        By default it gives None, and every job beyond the fleet's capacity counts as waiting.

        Args:
            since: Events before this time, on the fleet's clock, are not wanted.
        """
        return None

    def conditions(self) -> Conditions:
        """Asked at every tick. By default, `Conditions()`."""
        return Conditions()

    def now(self) -> float:
        """The fleet's clock in seconds, which is read once a tick. By default, Unix time."""
        return time.time()


class ManagedFleet(Fleet):
    """A fleet that the service opens, tidies and closes.

    Attributes:
        units: The unit that followed each metric in earlier results, by the metric's name.
    """

    units: dict[str, str]

    def first_unused_job(self) -> int:
        """The id above all that the fleet knows of. The store may be an older copy."""
        return 0

    def wait(self, seconds: float) -> None:
        """Returns after this long, or sooner if it knows that there is something to collect."""
        time.sleep(seconds)

    def clean_up(self, *, for_good: bool) -> None:
        """Called after every tick, and `for_good` once the plan is done."""

    def left_running(self) -> str:
        """What to add to the message of an interruption, if jobs outlive it."""
        return ""

    def close(self) -> None:
        """Lets go of connections, files and processes."""


class Build(NamedTuple):
    """One version of the program for one platform and plan class, as the server rates it."""

    id: int
    version: int  # in hundredths
    is_plain: bool  # it runs on one CPU core
    results: int  # that `ratio` rests on
    ratio: float  # the mean of elapsed time x peak speed / the estimate that the server was given


class VolunteerFleet(Fleet):
    """A BOINC project, real or emulated.

    Attributes:
        bundle: How many jobs a work unit is to hold, or "auto".
        largest_bundle: The most that it can hold.
        overhead_seconds: What a unit takes on a host beyond its jobs' `elapsed`.
        replicates: Whether the server may ask for a second copy of a job whose quorum is 1.
        bundling: How `submit` is to put jobs into units. The loop sets it.
        is_guessing: Whether estimates rest on too few results for the server to learn speeds
            from the next units. The loop sets it.
        patience: The least seconds for which the server awaits a copy of such a unit, whatever
            deadline its host was told. The loop sets it, if the fleet `can_be_patient`.
        scale: What `submit` multiplies estimates and bounds by. The loop sets it. Everything
            that the fleet reports is without it, apart from `Build.ratio`.
    """

    bundle: int | Literal["auto"] = 1
    largest_bundle = limits.JOBS_PER_BUNDLE
    overhead_seconds = 0.0
    replicates = False
    bundling = Bundling()
    is_guessing = False
    patience, can_be_patient = 0.0, True
    scale = 1.0

    def builds(self) -> Sequence[Build]:
        """Those that hosts can get now."""
        return ()

    def partly_sent(self) -> int:
        """How many of the last `records`' queued jobs wait only for a further user."""
        return 0

    def replicas(self) -> Replicas | None:
        """For the jobs of the last `collect` of which several copies returned a result."""
        return None

    def avoid(self, users: Mapping[int, Collection[int]]) -> None:
        """Names the checks in the next `submit`, each with the users who should not get it."""
