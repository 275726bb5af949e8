"""How many checks a study can afford, as a share of the time that hosts spend on it."""

import math

from generator.bundles import Bundling

_SHARE, _NEW_HOST_SHARE, _PROVEN_HOST_CHANCE = 0.025, 0.015, 0.002
_FIRST_CHECKS, _FIRST_SPOT_CHECKS = 5, 10
# In checks. Savings are capped, so that a quiet spell buys no flood.
_MOST_SAVED, _MOST_OWED = 100, 10
_KEPT_FOR_RECORDS = 3
_DEAR = 2  # jobs


class Savings:
    """A first grant of checks, and then a share of what the results have cost."""

    def __init__(self, share: float, grant: int) -> None:
        self._share, self.grant = share, grant
        self._earned, self._price = 0.0, 1.0  # in jobs

    @property
    def checks(self) -> float:
        return self.grant + self._earned / self._price

    def earn(self, results: int, price: float) -> None:
        self._earned = min(self._earned, _MOST_SAVED * price) + self._share * results
        self._price = price

    def spend(self) -> None:
        if self.grant:
            self.grant -= 1
        else:
            self._earned = max(self._earned - self._price, -_MOST_OWED * self._price)


class Budget:
    """Says whether a check may go out, and charges it to the savings.

    A check has a work unit to itself, so among bundled jobs it costs as much as many of them.
    Checks are then *dear*, and nearly all are charged. Otherwise only optional ones are. The few
    that prove a study's first hosts, or expose a new liar, are always free.
    """

    def __init__(self) -> None:
        self.price = 1.0  # of a check, in jobs
        self.savings = Savings(_SHARE, _FIRST_CHECKS)
        self.for_new_hosts = Savings(_NEW_HOST_SHARE, _FIRST_SPOT_CHECKS)  # part of the above

    @property
    def is_dear(self) -> bool:
        return self.price >= _DEAR

    @property
    def spot_check_chance(self) -> float:
        return _PROVEN_HOST_CHANCE / self.price

    @property
    def allows_record(self) -> bool:
        return self.savings.checks >= 1

    @property
    def allows_others(self) -> bool:
        """Whether something is left over once the next few records are provided for."""
        return not self.is_dear or self.savings.checks >= 1 + _KEPT_FOR_RECORDS

    def spend_on_new_host(self) -> None:
        if not self.for_new_hosts.grant:
            self.savings.spend()
        self.for_new_hosts.spend()

    def earn(self, results: int) -> None:
        self.savings.earn(results, self.price)
        self.for_new_hosts.earn(results, self.price)

    def spend(self, *, is_optional: bool = False) -> None:
        if is_optional or self.is_dear:
            self.savings.spend()


def price_of_check(bundling: Bundling, job_flops: float) -> float:
    """The time that a job takes in a unit of its own, over the time that it takes in a bundle."""
    if not 0 < job_flops < math.inf:
        return 1.0
    jobs = min(max(bundling.flops / job_flops, 1), bundling.most_jobs)
    return (job_flops + bundling.overhead_flops) / (job_flops + bundling.overhead_flops / jobs)
