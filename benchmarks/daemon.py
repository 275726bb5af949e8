"""Work units a second through the daemon's loop, each way, with our store and a real MariaDB.

The tables are BOINC's, and this script plays its hosts. Give it BOINC's own create_work: the tests'
stand-in is much slower.

The policy is `koe`, results are not checked and the queue is fixed, whereas the daemon's defaults
are `auto`, checks and CPU_t. Sending and receiving are timed apart, so the rate for both together
is 1 / (1 / out + 1 / in).
"""

import argparse
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.speed import SPEC
from boinc_bridge.fleet import BoincFleet
from boinc_bridge.options import Names, Options
from boinc_bridge.project import Project
from boinc_bridge.submission import Order, Submitter
from generator import Study
from generator.loop.loop import Loop
from generator.loop.plan import Caps, Plan
from generator.store.writer import StudyWriter
from specs import parse_spec
from tests.support.boinc import FakeProject
from tests.support.servers import MariaDb, Postgres

COMMAND = "@command sweep " + " ".join(f"--{name} {{{name}}}" for name in SPEC.space.names)


def measure(project: FakeProject, address: str, count: int) -> None:
    spec, boinc = parse_spec(SPEC.text + COMMAND), Project(project.directory)
    with ExitStack() as stack:
        store = stack.enter_context(StudyWriter.claim(address, spec, policy="koe"))
        fleet = stack.enter_context(
            closing(BoincFleet(spec, boinc, Options(), Names("b", store.token)))
        )
        loop = Loop(
            store.load(), fleet, Plan(unsent=count, jobs=count, caps=Caps(per_tick=5000)), store
        )
        started = time.perf_counter()
        while loop.open_jobs < count:
            loop.tick()
        sending = time.perf_counter() - started
        project.transition()
        for unit in project.units("assimilate_state = 0"):
            project.succeed(unit, f"<out> {unit['id'] % 97 + 1}, 2.5, 3 </out>")
        started, learned = time.perf_counter(), 0
        while loop.open_jobs:
            learned += loop.tick().outcomes.reasons.tolist().count("")
        receiving = time.perf_counter() - started
    print(
        f"{address.partition(':')[0]}: out {count / sending:,.0f}/s, "
        f"in {learned / receiving:,.0f}/s"
    )


def create_work_alone(project: FakeProject, count: int) -> None:
    spec = parse_spec(SPEC.text + COMMAND)
    submitter = Submitter(spec, Project(project.directory), Options(), Names("alone", "0"))
    orders = [o for o in submitter.orders(Study(spec).ask(count)) if isinstance(o, Order)]
    started = time.perf_counter()
    with submitter.workspace.locked() as lock:
        submitter.create(orders, lock)
    seconds = time.perf_counter() - started
    print(f"create_work and its templates alone: {len(project.units()) / seconds:,.0f}/s")
    project.sql("DELETE FROM workunit")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("create_work", type=Path, help="a project's bin/create_work")
    parser.add_argument("--units", type=int, default=20_000)
    arguments = parser.parse_args()
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback((mariadb := MariaDb()).remove)
        stack.callback((postgres := Postgres()).remove)
        project = FakeProject(directory / "project", mariadb)
        project.use_real_create_work(arguments.create_work)
        create_work_alone(project, 5000)
        for address in (f"sqlite:///{directory}/kotree.db", postgres.url(postgres.new_database())):
            measure(project, address, arguments.units)


if __name__ == "__main__":
    main()
