"""A daemon that is killed again and again beside a busy project, and the audit afterwards."""

import os
import random
import re
import signal
import subprocess
import sys
import time
from collections import Counter, defaultdict
from contextlib import suppress

import numpy as np
import pymysql
import sqlalchemy as sa
from pymysql.constants.ER import LOCK_DEADLOCK

from boinc_bridge import runner
from boinc_bridge.options import jobs_in
from generator import State
from generator.engine import StudyEngine
from generator.store.reader import StudyReader, study_names
from generator.store.schema import outcomes
from generator.views.export import export_columns, export_rows
from tests.support import create_work
from tests.support.runner import arguments_in, results_file, use_runner
from tests.support.servers import wait_until
from tests.support.studies import BOWL, knowledge

_SPEC = BOWL.replace("@application sweep", "") + "@command sweep {x} {y}\n"
SPECS = {
    "plain": _SPEC + "@application sweep",
    "fives": _SPEC + "@application other\n@bundle 5\n@share 2",
    "timed": _SPEC + "@application other\n@initial_length 9 seconds\n@share 5",
}
HOSTS, LIAR = 20, 7


def truth(x, y):
    return 1 + (x - 1) ** 2 + (y + 2) ** 2


class BusyProject:
    """Plays the hosts in bulk, and deletes each unit as soon as it is assimilated."""

    def __init__(self, project, rng):
        self.project, self.rng = project, rng
        self.units = defaultdict(set)  # the ids that each job's name has had
        self.reports = {}  # by study's token and job: its arguments, state, host and value
        self.files = {}
        project.insert("host", [project.fake_host() for _ in range(HOSTS)])
        project.insert("app_version", [{"appid": 2, "version_num": 100}])
        use_runner(project, "other")
        project.sql("UPDATE host SET userid = id, rpc_time = UNIX_TIMESTAMP()")

    def step(self, most):
        project = self.project
        done = [unit["id"] for unit in project.units("assimilate_state = 2")]
        for unit in done:
            if path := self.files.pop(unit, None):
                path.unlink()
        waiting = project.units("assimilate_state = 0")
        results = [self.run(unit) for unit in self.rng.sample(waiting, min(len(waiting), most))]
        wait_until(lambda: self.commit(results, done))

    def commit(self, results, done):
        """Says whether it went through, since InnoDB may end either side of a deadlock."""
        try:
            self.write(results, done)
        except pymysql.OperationalError as error:
            if error.args[0] != LOCK_DEADLOCK:
                raise
            return False
        return True

    def write(self, results, done):
        project = self.project
        project.sql("BEGIN")
        project.insert("result", results)
        project.sql(
            "UPDATE workunit w JOIN result r ON r.workunitid = w.id SET assimilate_state = 1,"
            " canonical_resultid = r.id * (outcome = 1), error_mask = 8 * (outcome != 1)"
            " WHERE w.id IN %s",
            [0, *(result["workunitid"] for result in results)],
        )
        project.sql("DELETE FROM workunit WHERE id IN %s", [0, *done])
        project.sql("DELETE FROM result WHERE workunitid IN %s", [0, *done])
        project.sql("COMMIT")

    def run(self, unit):
        token, host = unit["name"].split("_")[-2], self.rng.randint(1, HOSTS)
        inputs = self.project.inputs(unit)
        if is_bundle := runner.INPUT in inputs:
            words = arguments_in(inputs[runner.INPUT])
        else:
            words = {jobs_in(unit["name"])[0]: self.project.arguments(unit)}
        assert list(words) == list(jobs_in(unit["name"]))
        outcome, printed = 4 if self.rng.random() < 0.02 else 1, {}
        for job, own in words.items():
            arguments, crashes = tuple(map(float, own)), self.rng.random() < 0.02
            value = truth(*arguments) * (self.rng.random() if host == LIAR else 1)
            state = (
                State.ABANDONED if outcome == 4 else State.FAILED if crashes else State.SUCCEEDED
            )
            self.units[token, job].add(unit["id"])
            self.reports[token, job] = (arguments, state, host, value)
            printed[job] = None if crashes else f"error={value!r}"
        if not is_bundle and state == State.FAILED:
            outcome = 3
        result = self.project.new_result(unit, 0)
        if outcome == 1:
            name = re.search(r"<name>(.*?)</name>", result["xml_doc_in"])[1]
            path = create_work.hashed(self.project.directory / "upload", name)
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(results_file(printed) if is_bundle else printed[job].encode())
            self.files[unit["id"]] = path
        ended = {"server_state": 5, "outcome": outcome, "exit_status": 1, "cpu_time": 9}
        return result | ended | {"hostid": host, "userid": host, "sent_time": 1}


class DaemonProcess:
    def __init__(self, arguments, log):
        self.log, self.start = log, log.stat().st_size if log.exists() else 0
        command = [sys.executable, "-m", "kotree_cli", "daemon", *map(str, arguments)]
        with log.open("a") as file:
            self.process = subprocess.Popen(command, stderr=file, start_new_session=True)

    @property
    def said(self):
        with self.log.open() as file:
            file.seek(self.start)
            return file.read()

    def has_ended(self):
        assert self.process.poll() in (None, 0), self.said[-2000:]
        return self.process.returncode == 0

    def kill(self, with_children):
        """Otherwise a create_work that it started runs on."""
        with suppress(ProcessLookupError):
            (os.killpg if with_children else os.kill)(self.process.pid, signal.SIGKILL)
        return self.process.wait() == -signal.SIGKILL


def soak(project, db, servers, *, jobs, kills, restarts, seed):
    """Returns the busy project, and how many kills and restarts met a running daemon."""
    rng, directory = random.Random(seed), project.directory
    for name, text in SPECS.items():
        (directory / f"{name}.kotree").write_text(text)
    per_life = jobs // (kills + 1)
    arguments = [*directory.glob("*.kotree"), "--project", directory, "--db", db]
    arguments += ["--jobs", jobs // len(SPECS), "--unsent", per_life // 6, "--interval", 0.02]
    busy, done = BusyProject(project, rng), Counter()
    outages = Counter(rng.sample(range(kills), restarts))

    def work_until(condition):
        wait_until(lambda: busy.step(per_life // 10) or daemon.has_ended() or condition(), 3600)

    for life in range(kills + 1):
        daemon = DaemonProcess(arguments, directory / "log")
        try:
            # One in ten dies while it starts.
            if life == kills or outages[life] or rng.random() > 0.1:
                wait_until(lambda d=daemon: d.has_ended() or "running the study" in d.said)
                goal = (life + rng.random() / 2) * per_life if life < kills else np.inf
                if outages[life]:
                    busy.step(per_life // 4)
                    server = servers[done["restarts"] % len(servers)]
                    server.crash()
                    server.start()
                    project.connect()
                    done["restarts"] += not daemon.has_ended()
                work_until(lambda goal=goal: len(busy.reports) >= goal)
                time.sleep(rng.uniform(0, 0.3))
            else:
                time.sleep(rng.uniform(0.5, 3))
        finally:
            done["kills"] += daemon.kill(with_children=rng.random() < 0.5)
    return busy, done


def audit(busy, db):
    """Counts of everything that should never happen."""
    rows, of_models = {}, Counter()
    for name in study_names(db):
        with StudyReader.open(db, name) as stored:
            columns = export_columns(stored.spec)
            for row in export_rows(stored):
                rows[stored.token, row[0]] = dict(zip(columns, row, strict=True))
        of_models += audit_model(db, name)
    faults = Counter(
        studies_missing=len(SPECS) - len({token for token, _ in rows}),
        created_twice=sum(len(ids) > 1 for ids in busy.units.values()),
        never_created=len(rows.keys() - busy.units.keys()),
        unknown_to_the_store=len(busy.units.keys() - rows.keys()),
        left_with_boinc=len(busy.project.units("assimilate_state < 2")),
        lost=sum(not is_stored(busy.reports[job], rows[job]) for job in rows.keys() & busy.reports),
    )
    return faults + of_models


def is_stored(report, row):
    arguments, state, host, value = report
    if (row["x"], row["y"]) != arguments:
        return False
    if row["purpose"] == "check":
        return row["state"] == "checked"
    if row["state"] == "withdrawn":
        return row["host"] == LIAR
    if state == State.SUCCEEDED and row["state"] == "failed":
        return row["host"] != host or host == LIAR  # its checks crashed
    if state == State.FAILED and row["state"] == "succeeded":
        # A crash at a setting that is being measured is checked, and the checks outvoted it.
        return row["host"] != host and row["error"] == truth(*arguments)
    # A lie is either kept as it came, or replaced by what the checks found.
    right = state != State.SUCCEEDED or row["error"] in (value, truth(*arguments))
    return right and row["state"] == state.name.lower()


def audit_model(db, name):
    """The daemon's own model, which it saved as it stopped, against a replay of the store."""
    with StudyReader.open(db, name) as stored:
        saved, replayed = stored.load(), StudyEngine(stored.spec)
        from_snapshot = stored.unsaved == 0
        stored.reload(replayed)
        learned = sa.select(sa.func.count(sa.distinct(outcomes.c.job_id))).where(
            outcomes.c.study_id == stored.id,
            outcomes.c.state.in_([State.FAILED, State.SUCCEEDED]),
            ~stored.is_withdrawn(),
        )
        with stored.database.transaction() as connection:
            jobs_with_results = connection.scalar(learned)
    space = saved.spec.space
    probes = space.from_unit(np.random.default_rng(0).random((10_000, len(space))))
    pairs = zip(knowledge(saved.model, probes), knowledge(replayed.model, probes), strict=True)
    return Counter(
        no_snapshot=not from_snapshot,
        miscounted=abs(saved.model.evidence.count - jobs_with_results),
        predictions_unlike_a_replay=sum(
            not np.array_equal(*pair, equal_nan=True) for pair in pairs
        ),
        record_unlike_a_replay=saved.model.record.loss != replayed.model.record.loss,
    )
