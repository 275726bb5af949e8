"""What the loop needs from whatever runs its jobs."""

from typing import NamedTuple, Protocol

from assessment import Records
from generator.batches import Jobs, Outcomes
from specs import KotreeError
from specs.arrays import Ints


class FleetError(KotreeError):
    """The fleet cannot be reached just now. Nothing is lost, and the call can be made again."""


class Conditions(NamedTuple):
    several_users: bool = False  # whether one user's result can be checked by another
    version: str | None = None  # of the program that hosts get


class Fleet(Protocol):
    name: str  # the store keeps each fleet's open jobs apart under this

    def submit(self, jobs: Jobs) -> None:
        """Queues jobs. One that the fleet already has is not queued again."""

    def resume(self, jobs: Jobs) -> None:
        """Takes up jobs that were submitted before a restart, and have no outcome yet."""

    def collect(self) -> Outcomes:
        """Outcomes so far. Each is delivered again until it is acknowledged."""

    def acknowledge(self, ids: Ints) -> None:
        """These outcomes are safely stored."""

    def withdraw(self, ids: Ints) -> None:
        """Cancels those jobs that no host has yet. They come back as abandoned."""

    def records(self, since: float) -> Records:
        """The queue, and what has happened since then that an earlier call has not returned."""

    def conditions(self) -> Conditions:
        """Asked at every tick."""

    def now(self) -> float:
        """The fleet's clock, in seconds."""
