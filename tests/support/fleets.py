"""Each fleet, with a handle that makes its hosts do their work."""

import secrets
import sys
from pathlib import Path

import numpy as np

from assessment import Queue, Records
from boinc_bridge.fleet import BoincFleet
from boinc_bridge.options import Names
from boinc_bridge.options import Options as BoincOptions
from boinc_bridge.project import Project
from generator import Conditions, Outcomes, State
from generator.fleets.dask import DaskFleet, Scheduler
from generator.fleets.local import LocalFleet
from generator.fleets.slurm.arrays import Options
from generator.fleets.slurm.fleet import SlurmFleet
from generator.programs.program import Program
from tests.support.emulated import ALWAYS, DAY, fleet_of, volunteers
from tests.support.servers import wait_until
from tests.support.studies import bowl, bowl_spec

GATED_PROGRAM = """import os, sys, time
while not os.path.exists(sys.argv[1]):
    time.sleep(0.01)
x, y = map(float, sys.argv[2:])
sys.exit(3) if x > 4 else print("error =", (x - 1) ** 2 + (y + 2) ** 2)
"""


def run_on_hosts(project):
    """Every waiting unit runs the bowl, which crashes beyond x = 4."""
    project.transition()
    for unit in project.units("assimilate_state = 0"):
        x, y = map(float, project.arguments(unit)[-2:])
        if x > 4:
            project.fail(unit, exit_status=3)
        else:
            project.succeed(unit, f"error={bowl(np.array([[x, y]]))[0]}")


class Local:
    can_withdraw = True

    def __init__(self, request):
        self.request, self.gate = request, Path("gate").absolute()
        Path("program.py").write_text(GATED_PROGRAM)
        self.spec = bowl_spec(
            f'@command "{sys.executable}" -S program.py "{self.gate}" {{x}} {{y}}'
        )
        self.fleet = self.restart()
        request.addfinalizer(lambda: self.fleet.close())

    def restart(self):
        if hasattr(self, "fleet"):
            self.fleet.close()
        self.fleet = self.open()
        return self.fleet

    def open(self):
        return LocalFleet(self.spec, workers=1)

    def start_first(self, of):
        wait_until(lambda: (self.fleet.collect(), self.fleet.records(0))[1].queue.jobs == of - 1)

    def finish(self, count):
        self.gate.touch()
        wait_until(lambda: len(self.fleet.collect()) >= count)


class OnSlurm(Local):
    def __init__(self, request):
        request.getfixturevalue("slurm")
        self.token = secrets.token_hex(4)
        super().__init__(request)

    def open(self):
        return SlurmFleet(Program(self.spec), 3, Options.parse("-p single"), self.token)


class OnDask(Local):
    def __init__(self, request):
        self.address, self.token = request.getfixturevalue("dask").address, secrets.token_hex(4)
        super().__init__(request)

    def open(self):
        return DaskFleet(Program(self.spec), Scheduler(self.address), self.token)


class Boinc:
    can_withdraw, watch = True, False

    def __init__(self, request):
        self.project = request.getfixturevalue("project")
        self.spec = bowl_spec("@command sweep {x} {y}")
        self.fleet = self.restart()
        request.addfinalizer(lambda: self.fleet.close())

    def restart(self):
        if hasattr(self, "fleet"):
            self.fleet.close()
        project, options = Project(self.project.directory), BoincOptions(watch=self.watch)
        self.fleet = BoincFleet(self.spec, project, options, Names("sweep", "t0"))
        return self.fleet

    def start_first(self, of):
        self.project.transition()
        self.project.send(self.project.units()[0])

    def finish(self, count):
        run_on_hosts(self.project)


class WatchedBoinc(Boinc):
    can_withdraw, watch = False, True


class Emulated:
    can_withdraw = True

    def __init__(self, request):
        formulas = "$time=60; $error=($x-1)**2 + ($y+2)**2; $fail=greatest(0, 9*($x-4));"
        self.spec = bowl_spec(f"@model\n{formulas}")
        self.restart()

    def restart(self):
        hosts = volunteers([ALWAYS])
        self.fleet = fleet_of(self.spec, hosts, jobs_per_request=1)
        return self.fleet

    def start_first(self, of):
        self.fleet.advance(1)

    def finish(self, count):
        self.fleet.advance(DAY)


class ScriptedFleet:
    """In memory, for tests of the loop. Its hosts work only when told to."""

    name, version = "scripted", None

    def __init__(self, program=bowl, cpu_time=1.0, metrics=1):
        self.metrics = metrics
        self.program, self.cpu_time, self.time = program, cpu_time, 0.0
        self.queue, self.done, self.created = {}, {}, []
        self.traffic = {}  # for the next records

    def submit(self, jobs):
        self.last_submitted = jobs
        for row, job in enumerate(jobs.ids.tolist()):
            if job not in self.created:
                self.created.append(job)
                self.queue[job] = jobs[row : row + 1]

    def resume(self, jobs):
        assert set(jobs.ids.tolist()) <= set(self.created)

    def work(self, state=State.SUCCEEDED, most=None, **known):
        for job in list(self.queue)[:most]:
            jobs = self.queue.pop(job)
            self.done[job] = Outcomes.of(
                job,
                state,
                self.metrics,
                metrics=self.program(jobs.params),
                cpu_time=self.cpu_time,
                **known,
            )

    def collect(self):
        return Outcomes.join([Outcomes.of([], State.OPEN, self.metrics), *self.done.values()])

    def acknowledge(self, ids):
        for job in ids.tolist():
            del self.done[job]

    def withdraw(self, ids):
        for job in self.queue.keys() & ids.tolist():
            del self.queue[job]
            self.done[job] = Outcomes.of(job, State.ABANDONED, 1)

    def records(self, since):
        traffic, self.traffic = self.traffic, {}
        return Records(**traffic, queue=Queue(len(self.queue), 0.0))

    def conditions(self):
        return Conditions(version=self.version)

    def now(self):
        return self.time
