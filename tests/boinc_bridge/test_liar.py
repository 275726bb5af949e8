"""One host of three lies, and the project's validator passes everything."""

import gzip
import re
import time
from contextlib import closing

import numpy as np
import pytest

from boinc_bridge.fleet import BoincFleet
from boinc_bridge.options import Names, Options
from boinc_bridge.project import Project
from generator import NoBestError
from generator.loop.loop import Loop
from generator.loop.plan import Plan
from generator.store.writer import StudyWriter
from generator.views.hosts import read_hosts
from specs import parse_spec
from tests.support.boinc import OUTPUT_TEMPLATE
from tests.support.create_work import hashed
from tests.support.studies import BOWL, bowl

LIAR, USERS = 1, (1, 2, 3)


def truth(*point):
    return bowl(np.array([point], dtype=float))[0]


def work(project, where, rng):
    """Each copy goes to a user who has none of its unit. The liar's is canonical if it has one."""
    for unit in project.units("assimilate_state = 0"):
        copies = [project.new_result(unit, n) for n in range(unit["target_nresults"])]
        project.insert("result", copies)
        results = project.sql("SELECT * FROM result WHERE workunitid = %s", unit["id"])
        free = rng.permutation(sorted({*USERS} - {result["userid"] for result in results}))
        unsent = [result for result in results if result["server_state"] == 2]
        error = truth(*project.arguments(unit)[-2:])
        for result, user in zip(unsent, sorted(free[: len(unsent)].tolist()), strict=True):
            text = f"error={error / 10 - 1 if user == LIAR else error}\n"
            output = b"done" if where == "stderr" else text.encode()
            name = re.search(rb"<name>(.*?)</name>", result["xml_doc_in"])[1].decode()
            (path := hashed(project.directory / "upload", name)).parent.mkdir(exist_ok=True)
            path.write_bytes(gzip.compress(output) if where == "gzip" else output)
            stderr = f"<stderr_txt>\n{text * (where == 'stderr')}</stderr_txt>"
            run = {"hostid": user, "userid": user, "cpu_time": 10, "elapsed_time": 12}
            project.finish(result, outcome=1, validate_state=1, stderr_out=stderr, **run)
        project.update(
            "workunit", unit["id"], canonical_resultid=unsent[0]["id"], assimilate_state=1
        )


@pytest.mark.parametrize("where", ["file", "gzip", "stderr"])
@pytest.mark.parametrize("quorum", [1, 2])
def test_the_liar_is_never_in_best(project, quorum, where):
    project.configure(one_result_per_user_per_wu=1)
    for user in USERS:
        project.update("host", user, userid=user, rpc_time=time.time())
    if where == "gzip":
        packed = OUTPUT_TEMPLATE.replace("<max_nbytes>", "<gzip_when_done/><max_nbytes>")
        (project.directory / "templates/sweep_out").write_text(packed)
    source = "stderr" if where == "stderr" else "out"
    text = BOWL.replace("@metric error", f'@metric error from {source} after "error="')
    spec = parse_spec(f"{text}\n@command sweep {{x}} {{y}}\n@quorum {quorum}")
    fleet = BoincFleet(spec, Project(project.directory), Options(), Names("sweep", "t0"))
    rng, answers = np.random.default_rng(quorum), []
    with closing(fleet), StudyWriter.claim("kotree.db", spec) as store:
        loop = Loop(store.load(), fleet, Plan(unsent=18, jobs=36, confirm=True), store)
        while loop.remaining and len(answers) < 15:
            loop.tick()
            try:
                best = loop.engine.best()
            except NoBestError:
                answers.append(None)
            else:
                answers.append(best.goal)
                assert best.goal == best.observed_goal == truth(*best.params.values())
            work(project, where, rng)
        standings = {report.host: report.standing for report in read_hosts(store)}
    assert (loop.remaining, answers[3] is not None) == (0, True)
    assert standings == {LIAR: "doubted", 2: "confirmed", 3: "confirmed"}
