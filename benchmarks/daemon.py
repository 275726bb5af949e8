"""Work units a second through the daemon's loop, each way, with our store and a real MariaDB.

The tables are BOINC's, and this script plays its hosts. Give it BOINC's own create_work: the tests'
stand-in is much slower.

The loop has the daemon's defaults: `auto`, checks and CPU_t, with a work unit for each job. Between
two ticks, 200 users' hosts return all that is out. The queue grows until a tick makes its 5,000
units, and from then on the ticks are timed. Each takes units in and sends as many out.
"""

import argparse
import re
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from benchmarks.speed import SPEC, metrics
from boinc_bridge.fleet import BoincFleet
from boinc_bridge.options import Names, Options
from boinc_bridge.project import Project
from boinc_bridge.submission import Order, Submitter
from generator import Study
from generator.loop.loop import Loop
from generator.loop.plan import Caps, Plan
from generator.store.writer import StudyWriter
from kotree_cli.flags import DEFAULT_MAX_UNSENT
from specs import parse_spec
from tests.support.boinc import FakeProject
from tests.support.create_work import hashed
from tests.support.servers import MariaDb, Postgres

HOSTS, PER_TICK = 200, 5000
COMMAND = "@command sweep " + " ".join(f"--{name} {{{name}}}" for name in SPEC.space.names)


def return_all(project: FakeProject, rng: np.random.Generator) -> None:
    units, results, now = project.units("assimilate_state = 0"), [], int(time.time())
    points = np.array([project.arguments(unit)[1::2] for unit in units], dtype=np.float64)
    for unit, values in zip(units, metrics(points, rng) if units else (), strict=True):
        result, host = project.new_result(unit, 0), int(rng.integers(1, HOSTS + 1))
        name = re.findall(r"<name>(.*?)</name>", result["xml_doc_in"])[0]
        path = hashed(project.directory / "upload", name)
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"<out> {', '.join(map(str, values))} </out>")
        times = {"sent_time": now, "received_time": now, "report_deadline": now + 1000}
        run = {"cpu_time": 60 * values[1], "elapsed_time": 60 * values[1], "flops_estimate": 5e9}
        ended = {"server_state": 5, "outcome": 1, "app_version_id": 1, "app_version_num": 100}
        results.append(result | times | run | ended | {"hostid": host, "userid": host})
    project.insert("result", results)
    project.sql(
        "UPDATE workunit w JOIN result r ON r.workunitid = w.id AND outcome = 1"
        " SET assimilate_state = 1, canonical_resultid = r.id WHERE assimilate_state = 0"
    )


def measure(project: FakeProject, address: str, count: int) -> None:
    spec, boinc = parse_spec(SPEC.text + COMMAND), Project(project.directory)
    plan = Plan(confirm=True, auto_pause=True, caps=Caps(DEFAULT_MAX_UNSENT, per_tick=PER_TICK))
    rng, seconds, taken, made = np.random.default_rng(1), 0.0, 0, 0
    with ExitStack() as stack:
        store = stack.enter_context(StudyWriter.claim(address, spec))
        fleet = stack.enter_context(
            closing(BoincFleet(spec, boinc, Options(), Names("b", store.token)))
        )
        loop = Loop(store.load(), fleet, plan, store)
        while taken < count:
            started = time.perf_counter()
            ticks = [loop.tick()]
            # As the daemon does, it works off a backlog at once.
            while project.sql("SELECT 1 FROM workunit WHERE appid = 1 AND assimilate_state = 1"):
                ticks.append(loop.tick())
            if made or any(tick.submitted >= PER_TICK for tick in ticks):
                seconds += time.perf_counter() - started
                taken += sum(len(tick.outcomes) for tick in ticks)
                made += sum(tick.submitted for tick in ticks)
            return_all(project, rng)
    project.sql("DELETE FROM workunit")
    print(
        f"{address.partition(':')[0]}: {taken / seconds:,.0f} in and {made / seconds:,.0f} out "
        "in the same second"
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
        project.insert("host", [project.fake_host() for _ in range(HOSTS)])
        project.sql("UPDATE host SET userid = id, rpc_time = UNIX_TIMESTAMP()")
        create_work_alone(project, 5000)
        for address in (f"sqlite:///{directory}/kotree.db", postgres.url(postgres.new_database())):
            measure(project, address, arguments.units)


if __name__ == "__main__":
    main()
