"""Several studies that share an emulated project, beside an app that is not theirs."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from emulator.builds import CPU_BUILD, AppBuild
from emulator.project import OtherWork
from emulator.volunteers import Population
from generator.engine import StudyEngine
from generator.loop.loop import Loop
from generator.loop.plan import Caps, Plan
from generator.loop.sharing import Sharing
from tests.support.emulated import (
    ALWAYS,
    DAY,
    HOUR,
    SPEED,
    STOCK,
    fleet_on,
    model_spec,
    project_of,
    volunteers,
)


@dataclass(frozen=True)
class Neighbour:
    share: float
    app: str
    seconds: float  # of its mean job
    extra: str = ""  # lines of its spec
    build: AppBuild = CPU_BUILD
    plan: Plan = field(default_factory=Plan)


@dataclass(frozen=True)
class Case:
    studies: tuple[Neighbour, ...]
    hosts: int | Population  # a number of one-core hosts that are always on, or volunteers
    warm_up: float
    seconds: float  # that are measured after it
    tick: float
    other_seconds: float = 0  # the length of the other app's jobs, if there is one


class Division(NamedTuple):
    parts: np.ndarray  # each study's part of the time that hosts gave to all of them
    error: float  # the largest gap between a part and its share, relative to the share
    busy: float  # the share of the hosts' time that they worked, for any app
    other_wait: float  # the median, in seconds


class SharedProject:
    def __init__(self, case, *, all_apps, seed=1):
        hosts = case.hosts
        if isinstance(hosts, int):
            hosts = volunteers([ALWAYS] * hosts)
        else:
            hosts = hosts.draw(case.warm_up + case.seconds, seed)
        self.case, self.hosts, self.sharing = case, hosts, Sharing()
        self.project = project_of(hosts, seed, all_apps=all_apps, **STOCK)
        self.loops, self.fleets, self.shares = [], [], []
        for app, build in {study.app: study.build for study in case.studies}.items():
            self.project.add_build(app, build)
        for study in case.studies:
            self.add(study, seed)
        flops = case.other_seconds * SPEED
        self.other = flops and OtherWork(self.project, "theirs", flops, unsent=2)

    def add(self, study, seed=1):
        lines = f"@application {study.app}\n{study.extra}"
        spec = model_spec(f"$time={study.seconds}*(0.5+$x);", lines)
        self.fleets.append(fleet_on(self.project, spec))
        self.loops.append(Loop(StudyEngine(spec, "rnd", seed), self.fleets[-1], study.plan))
        self.shares.append(study.share)

    def run(self, seconds):
        """Gives how the hosts' time was divided meanwhile."""
        project, before, busy = self.project, self.hours(), []
        waits = len(self.other.waits) if self.other else 0
        for _ in range(round(seconds / self.case.tick)):
            # As in the daemon, a second round follows a loop's first at once.
            for _ in range(1 if all(loop in self.sharing for loop in self.loops) else 2):
                for loop, share in zip(self.loops, self.shares, strict=True):
                    self.sharing.tick(loop, share, project.now())
            project.advance(self.case.tick)
            cores = project.world.processors[project.world.hosts["on"], 0]
            busy.append(cores["busy"].sum() / max(cores["count"].sum(), 1))
        hours = self.hours() - before
        parts, due = hours / hours.sum(), np.divide(self.shares, sum(self.shares))
        wait = np.median(self.other.waits[waits:] or np.inf) if self.other else np.nan
        return Division(parts, np.abs(parts / due - 1).max(), np.mean(busy), wait)

    def hours(self):
        return np.array([fleet.totals().total_cpu_hours for fleet in self.fleets])


def share_fleet(case, *, all_apps, seed=1):
    project = SharedProject(case, all_apps=all_apps, seed=seed)
    project.run(case.warm_up)
    return project.run(case.seconds)


def _trio(*seconds, **last):
    """Shares of 1, 2 and 5, of which the first two are on one app."""
    a, b, c = map(Neighbour, (1, 2, 5), ("one", "one", "two"), seconds)
    return a, b, replace(c, **last)


_MANY = {"hosts": Population(100), "warm_up": 2 * DAY, "seconds": 5 * DAY, "tick": 600}
_FEW = {"hosts": 12, "warm_up": HOUR / 2, "seconds": HOUR, "tick": 10}
CASES = {
    "equal jobs": Case(_trio(HOUR, HOUR, HOUR), **_MANY),
    "long jobs, small share": Case(_trio(6 * HOUR, HOUR, 600), **_MANY),
    "long jobs, large share": Case(_trio(600, HOUR, 6 * HOUR), **_MANY),
    "estimates 20 times too high": Case(
        _trio(HOUR, HOUR, HOUR, extra="@predict 72000 seconds"), **_MANY
    ),
    "quorum 2": Case(_trio(HOUR, HOUR, HOUR, extra="@quorum 2"), **_MANY),
    "another app": Case(_trio(6 * HOUR, HOUR, 600), **_MANY, other_seconds=HOUR),
    "a dozen hosts": Case(_trio(60, 20, 10), **_FEW),
    "no host can run one": Case(_trio(HOUR, HOUR, HOUR, build=AppBuild(platform="arm")), **_MANY),
    "few hosts can run one": Case(
        _trio(HOUR, HOUR, HOUR, build=AppBuild("gpu", cpu_share=0.05)),
        **_MANY | {"hosts": Population(100, gpus=0.1)},
    ),
    "one is capped": Case(_trio(HOUR, HOUR, HOUR, plan=Plan(caps=Caps(in_flight=20))), **_MANY),
}
