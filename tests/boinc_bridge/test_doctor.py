import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from boinc_bridge.doctor import examine
from boinc_bridge.findings import Severity
from boinc_bridge.options import Options
from boinc_bridge.project import Project, this_host
from boinc_bridge.validator import Validator
from specs import InputError, parse_spec
from tests.support.boinc import DAEMONS, OUTPUT_TEMPLATE
from tests.support.servers import wait_until
from tests.support.studies import BOWL

ASSIMILATOR = "script_assimilator -d 3 --app sweep --script take"
WATCHED = {"daemons": [*DAEMONS, ASSIMILATOR], "delete_delay_hours": 24}
TWO_INPUTS = (
    "<file_info/><file_info/><workunit><file_ref><open_name>a</open_name></file_ref>"
    "<file_ref><open_name>b</open_name></file_ref></workunit>"
)
# What tells each release's programs apart.
PROGRAMS = {
    "1.4": {"feeder": "", "db_purge": "", "script_validator": ""},
    "1.6": {"feeder": "--batch_accel", "db_purge": " and batch=0"},
    "later": {"feeder": "--batch_accel", "db_purge": " and batch in ("},
}
FATAL, ERROR, WARNING, NOTE = Severity


def findings(project, spec=BOWL, confirm=True, **options):
    return examine(
        parse_spec(spec), Project(project.directory), Options(**options), confirm=confirm
    )


def install(project, release):
    for name, text in PROGRAMS[release].items():
        (project.directory / "bin" / name).write_text(f"\x7fELF {text}")
        (project.directory / "bin" / name).chmod(0o755)


def with_elements(command, elements):
    """`configure` puts each daemon between <cmd> and </cmd>."""
    return f"{command}</cmd>{elements}<cmd>"


def add_batch(project):
    project.sql("CREATE TABLE batch (id int, user_id int, name text, state int)")
    project.insert("batch", [{"id": 4, "user_id": 7, "name": "theirs", "state": 1}])


def assert_only(found, severity, words):
    assert [(f.severity, words in f"{f.problem} {f.fix}") for f in found] == [(severity, True)], (
        found
    )


def test_sound_set_ups_have_no_findings(project):
    project.configure([*DAEMONS, "sample_assimilator --app other", "db_purge -d 2"])
    assert findings(project) == []
    project.configure(**WATCHED | {"daemons": [*WATCHED["daemons"], "db_purge --min_age_days 7"]})
    assert findings(project, watch=True) == []


@pytest.mark.parametrize(
    ("config", "watch", "severity", "words"),
    [
        ({"daemons": DAEMONS[:2]}, False, Severity.ERROR, "no validator"),
        (
            {"daemons": ["sample_trivial_validator --app other", *DAEMONS]},
            False,
            Severity.ERROR,
            "skips it",
        ),
        ({"daemons": DAEMONS[1:]}, False, Severity.ERROR, "no feeder"),
        ({"daemons": [*DAEMONS, ASSIMILATOR]}, False, Severity.FATAL, "--assimilate watch"),
        ({"delete_delay_hours": 24}, True, Severity.ERROR, "no assimilator"),
        (WATCHED | {"delete_delay_hours": 0}, True, Severity.ERROR, "delete_delay_hours"),
        (
            WATCHED | {"daemons": [*DAEMONS, ASSIMILATOR, "db_purge"]},
            True,
            Severity.ERROR,
            "--min_age_days",
        ),
        ({"debug_send": 0}, False, Severity.WARNING, "<debug_send>"),
        ({"sched_debug_level": 1}, False, Severity.WARNING, "<sched_debug_level>"),
        ({"db_passwd": "wrong"}, False, Severity.FATAL, "Access denied"),
        ({"upload_dir": "elsewhere"}, False, Severity.FATAL, "elsewhere does not exist"),
    ],
)
def test_the_configuration(project, config, watch, severity, words):
    project.configure(**config)
    assert_only(findings(project, watch=watch), severity, words)


@pytest.mark.parametrize(
    ("line", "severity", "words"),
    [
        ("@quorum 2", Severity.WARNING, "one_result_per_user_per_wu"),
        ('@metric m from stdout after "m"', Severity.FATAL, "stdout_filename"),
        ('@metric m from log after "m"', Severity.FATAL, "<open_name>log"),
        ("@command p data.txt {x}", Severity.WARNING, "@input data.txt file"),
        ("@command p '' {x}", Severity.FATAL, "empty argument"),
    ],
)
def test_the_spec(project, line, severity, words):
    Path("data.txt").touch()
    assert_only(findings(project, BOWL + line), severity, words)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("sweep_out", None, "no output template"),
        ("sweep_in", "<workunit>", "not well-formed"),
        ("sweep_in", "<file_info/><workunit/>", "1 <file_info> but 0"),
        ("sweep_in", TWO_INPUTS, "@input b file"),
    ],
)
def test_the_templates(project, name, text, words):
    path = project.directory / "templates" / name
    path.unlink() if text is None else path.write_text(text)
    assert_only(findings(project), Severity.FATAL, words)


def test_the_app_and_its_version(project):
    project.sql("UPDATE app_version SET deprecated = 1")
    assert_only(findings(project), Severity.ERROR, "update_versions")
    project.sql("UPDATE app SET name = 'sweeps' WHERE id = 1")
    assert_only(findings(project), Severity.FATAL, "did you mean 'sweeps'")


def test_a_wrapper_that_keeps_arguments_for_itself(project):
    version = project.directory / "apps/sweep/1.0/x86_64-pc-linux-gnu"
    version.mkdir(parents=True)
    (version / "wrapper_26019").write_bytes(b"\x7fELF usage: --passthrough_child")
    (version / "job.xml").write_text("<job_desc><task><append_cmdline_args/></task></job_desc>")
    spec = BOWL + "@command p --x {x}"
    assert_only(findings(project, spec), Severity.ERROR, "--passthrough_child")
    template = "<workunit><command_line>--passthrough_child</command_line></workunit>"
    (project.directory / "templates/sweep_in").write_text(template)
    assert findings(project, spec) == []


def test_permissions(project):
    os.chmod(project.directory / "bin/create_work", 0o644)
    assert_only(findings(project), Severity.FATAL, "cannot run")


def test_only_what_disables_a_daemon_for_boinc_does_so_here(project):
    project.configure([*DAEMONS, with_elements(ASSIMILATOR, "<disabled>1</disabled>")])
    assert findings(project) == []
    project.configure([*DAEMONS, with_elements(ASSIMILATOR, "<disabled/>")])
    competes, ignored = findings(project)
    assert (competes.severity, "empty <disabled/>" in ignored.problem) == (FATAL, True)


def test_daemons_on_other_machines(project):
    elsewhere = with_elements("sample_trivial_validator --app sweep", "<host>second</host>")
    project.configure([*DAEMONS, elsewhere], host=this_host())
    assert findings(project) == []
    project.configure(host="renamed")
    assert_only(findings(project), WARNING, f"<host>{this_host()}</host>")


def test_several_kotree_daemons(project):
    entries = [with_elements(f"kotree daemon {name}", f"<output>{name}</output>") for name in "ab"]
    project.configure([*DAEMONS, *entries])
    assert_only(findings(project), WARNING, "one daemon all the specs")


@pytest.mark.parametrize(
    ("release", "options", "severity", "words"),
    [
        ("1.6", "", None, ""),
        ("1.4", "", ERROR, "add --priority_order_create_time"),
        ("1.4", "--priority_order_create_time", None, ""),
        ("1.4", "--random_order -priority_order", None, ""),
        ("1.6", "--priority_order --priority_asc", ERROR, "with --priority_asc"),
        ("1.6", "--random_order", WARNING, "no head start"),
    ],
)
def test_checks_must_go_first(project, release, options, severity, words):
    install(project, release)
    project.configure([f"feeder {options}", *DAEMONS[1:]])
    assert findings(project, confirm=False) == []
    if severity:
        assert_only(findings(project), severity, words)
    else:
        assert findings(project) == []


def test_apps_must_not_keep_each_other_out_of_the_feeder(project):
    project.insert("app_version", [{"appid": 2, "version_num": 100}])
    assert_only(findings(project), ERROR, "--allapps")
    for options in ("--allapps", "--appids 1"):
        project.configure([f"feeder {options}", *DAEMONS[1:]])
        assert findings(project) == []
    project.configure(["feeder --appids 2,11", *DAEMONS[1:]])
    assert_only(findings(project), ERROR, "add 1 to that list")
    project.configure(["feeder --allapps", *DAEMONS[1:]])
    project.update("app", 1, weight=0)
    assert_only(findings(project), ERROR, "weight of 0")
    project.configure()
    project.update("app", 2, deprecated=1)
    assert findings(project) == []


def test_the_feeder_that_serves_listed_users(project):
    project.configure(["feeder_user --user 7 --user 9", *DAEMONS[1:]])
    add_batch(project)
    assert_only(findings(project), ERROR, "batch 0 is not one")
    assert findings(project, batch=4) == []


@pytest.fixture
def start(project):
    """Starts a process as bin/start does, which waits until the test is over."""
    processes = []

    def start(*words):
        working, pids = (project.directory / f"{kind}_{this_host()}" for kind in ("tmp", "pid"))
        for folder in (working, pids):
            folder.mkdir(exist_ok=True)
        (working / words[0]).write_text("read line")
        processes.append(subprocess.Popen(["sh", *words], cwd=working, stdin=subprocess.PIPE))
        (pids / f"{words[0]}.pid").write_text(f"{processes[-1].pid}\n")
        wait_until(Path(f"/proc/{processes[-1].pid}/cmdline").read_bytes)

    yield start
    for process in processes:
        process.communicate()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_daemons_that_run_as_config_xml_used_to_be(project, start):
    project.insert("app_version", [{"appid": 2, "version_num": 100}])
    project.configure(["feeder --allapps", *DAEMONS[1:]])
    start("feeder")
    assert_only(findings(project), ERROR, "its old options")
    start("feeder", "--allapps")
    assert findings(project) == []
    project.update("app", 1, create_time=time.time() + 5)
    assert_only(findings(project), ERROR, "added later")
    project.update("app", 1, create_time=0)
    start("sample_assimilator", "--app", "sweep")
    assert_only(findings(project), FATAL, "sample_assimilator.pid")
    # The number in a stale file may now be another process's.
    (project.directory / f"tmp_{this_host()}").rename("elsewhere")
    (project.directory / f"tmp_{this_host()}").mkdir()
    assert findings(project) == []


@pytest.mark.parametrize(
    ("release", "purge", "batch", "words"),
    [
        ("1.4", "", 4, "--min_age_days"),
        ("later", "", 4, "--min_age_days"),
        ("1.6", "", 0, "--min_age_days"),
        ("1.6", "", 4, "for ever"),
        ("later", "--batch", 4, "for ever"),
        ("1.6", "--retired_wus", 0, None),
        ("1.4", "--app other", 0, None),
        ("1.4", "--min_age_days 0.5", 4, None),
    ],
)
def test_what_each_release_purges(project, release, purge, batch, words):
    install(project, release)
    project.configure(**WATCHED | {"daemons": [*WATCHED["daemons"], f"db_purge {purge}"]})
    found = findings(project, confirm=False, watch=True, batch=batch)
    assert [words in f"{each.problem} {each.fix}" for each in found] == [True] * bool(words)


def test_a_batch_that_means_something_else(project):
    project.configure(user_filter=1)
    assert findings(project) == []
    template = project.directory / "templates/sweep_in"
    template.write_text("<workunit><batch>4</batch></workunit>")
    assert_only(findings(project), ERROR, "only to the user")
    project.configure()
    add_batch(project)
    assert_only(findings(project), WARNING, "user 7's 'theirs'")
    assert findings(project, batch=0) == []


def test_credit(project):
    assert_only(findings(project, credit=5), WARNING, "no effect")
    project.configure([*DAEMONS[:2], f"{DAEMONS[2]} --credit_from_wu"])
    assert_only(findings(project), ERROR, "give kotree --credit")
    assert findings(project, credit=5) == []


@pytest.mark.parametrize(
    ("config", "least"), [({"batch_accel": 1}, 1), ({"reliable_on_priority": 10}, 10)]
)
def test_priorities_that_only_some_hosts_get(project, config, least):
    project.configure(**config)
    assert findings(project, priority=1) == []
    project.update("app", 1, n_size_classes=1)
    assert_only(findings(project, priority=least), ERROR, f"--priority {least - 2}")
    assert_only(findings(project, priority=least - 1), WARNING, "checks")
    assert findings(project, priority=least - 1, confirm=False) == []
    assert findings(project, priority=least - 2) == []


def test_homogeneous_redundancy_can_turn_priorities_off(project):
    project.configure(hr_allocate_slots=1)
    assert findings(project) == []
    project.update("app", 1, homogeneous_redundancy=1)
    assert_only(findings(project), WARNING, "ignores priorities")


def test_who_gets_a_check_or_a_replica(project):
    project.configure(one_result_per_user_per_wu=0)
    project.sql("UPDATE host SET userid = 1 + id MOD 2")
    assert_only(findings(project), WARNING, "the user whose result it checks")
    assert not any("it checks" in each.problem for each in findings(project, watch=True))
    assert findings(project, confirm=False) == []
    project.update("app", 1, target_nresults=2)
    adaptive, together = findings(project, confirm=False)
    assert "adaptive replication" in adaptive.problem
    assert "agrees with itself" in together.problem
    # As when a line is added below the stock one.
    twice = "0</one_result_per_user_per_wu><one_result_per_user_per_wu>1"
    project.configure(one_result_per_user_per_wu=twice)
    project.sql("UPDATE host SET rpc_time = 1")
    assert findings(project, BOWL + "@quorum 2") == []
    assert_only(findings(project, BOWL + "@quorum 3"), WARNING, "needs 3 users")


TIMED = BOWL.replace("@goal error", "@metric cost = 2*{}\n@goal mean(error + log(cost))")


def test_devices(project):
    project.insert("app_version", [{"appid": 1, "version_num": 100, "plan_class": "native_amd64"}])
    project.update("host", 1, serialnum="[BOINC|8.2.4][CUDA|x]")
    project.update("host", 2, misc='{\n    "client_version": "8.2.8"')
    project.update("host", 3, misc='{\n    "client_version": "8.2.10"')
    assert findings(project, TIMED.format("cpu_time")) == []
    assert_only(findings(project, TIMED.format("elapsed")), WARNING, "2 plan classes")
    classes = "<plan_class><name>native_amd64</name><gpu_type>miner</gpu_type></plan_class>"
    (project.directory / "plan_class_spec.xml").write_text(classes)
    assert_only(findings(project), WARNING, "2 of the 5 newest hosts")
    (project.directory / "plan_class_spec.xml").unlink()
    project.sql("UPDATE host SET serialnum = '', misc = ''")
    project.update("app_version", 2, plan_class="opencl_ati_101")
    assert findings(project) == []
    assert_only(findings(project, TIMED.format("cpu_time")), WARNING, "leaves out the GPU's time")


def test_an_apps_history(project):
    for results, ratio in ((100, 1 / 30), (5000, 1.4)):
        project.update("app_version", 1, pfc_n=results, pfc_avg=ratio)
        assert findings(project) == []
    project.update("app_version", 1, pfc_avg=1 / 30)
    assert_only(findings(project), NOTE, "30 times too high")
    project.configure(rte_no_stats="")
    assert_only(findings(project), WARNING, "<rte_no_stats>")


def test_a_scheduler_that_logs_elsewhere(project):
    project.update("host", 2, rpc_time=time.time())
    assert_only(findings(project), WARNING, "in no log_*/scheduler.log")
    log = project.directory / "log_web/scheduler.log"
    log.parent.mkdir()
    log.touch()
    assert findings(project) == []
    os.utime(log, (0, time.time() - 7200))
    assert_only(findings(project), WARNING, "in no log_*/scheduler.log")


def test_standard_error_that_the_server_erases(project):
    project.configure(dont_store_success_stderr=1)
    marked = BOWL.replace("@metric error", '@metric error from {} after "e"').format
    assert_only(findings(project, marked("stderr")), FATAL, "error is read from there")
    assert_only(findings(project), WARNING, "error is lost if printed there")
    assert findings(project, marked("out")) == []


def test_inputs_that_do_not_fit_the_disk_bound(project):
    Path("big").write_bytes(bytes(3000))
    spec = BOWL + "@input big file big\n@disk "
    assert_only(findings(project, spec + "2000 + 1000*(x + 5)"), ERROR, "alone take 3,000")
    assert findings(project, spec + "4000") == []
    linked = "<file_info/><workunit><file_ref><open_name>big</open_name></file_ref></workunit>"
    (project.directory / "templates/sweep_in").write_text(linked)
    assert findings(project, spec + "2000") == []


def add_results(project, count, **values):
    start = len(project.sql("SELECT id FROM result"))
    rows = ({"name": str(start + n), "appid": 1, "server_state": 5} for n in range(count))
    project.insert("result", [row | values for row in rows])


def test_outputs_over_their_limit(project):
    too_big = "<error_code>-131 (file size too big)</error_code>"
    add_results(project, 2, outcome=3, stderr_out=too_big, xml_doc_in=OUTPUT_TEMPLATE)
    assert_only(findings(project), ERROR, "2 of the app's last 2")
    add_results(project, 5, outcome=3, stderr_out="crashed", xml_doc_in=OUTPUT_TEMPLATE)
    assert_only(findings(project), WARNING, "2 of the app's last 7")
    template = project.directory / "templates/sweep_out"
    template.write_text(OUTPUT_TEMPLATE.replace("100000", "1e9"))
    assert findings(project) == []
    template.write_text(OUTPUT_TEMPLATE.replace("<max_nbytes>100000</max_nbytes>", ""))
    assert_only(findings(project), ERROR, "no <max_nbytes>")


def test_jobs_too_short_for_the_daily_quota(project):
    project.configure(daily_result_quota=500, report_grace_period=3600)
    assert findings(project) == findings(project, BOWL + "@initial_length 200 seconds") == []
    assert_only(findings(project, BOWL + "@initial_length 100 seconds"), WARNING, "run 864 a day")
    add_results(project, 10, outcome=1, elapsed_time=10)
    assert_only(findings(project), WARNING, "raise it to 17280")
    project.configure(daily_result_quota=17280, grace_period_hours=1)
    assert findings(project) == []


def test_short_jobs_need_a_grace_period(project):
    project.configure(report_grace_period=0)
    assert findings(project, BOWL + "@initial_length 3600 seconds") == []
    assert_only(findings(project, BOWL + "@initial_length 60 seconds"), WARNING, "seconds late")
    project.configure(report_grace_period=3600)
    assert_only(findings(project, BOWL + "@initial_length 0.2 seconds"), WARNING, "bundles short")


def test_an_app_whose_jobs_come_back_in_one_archive(project):
    template = OUTPUT_TEMPLATE.replace(">out<", ">kotree_results<")
    (project.directory / "templates/sweep_out").write_text(template)
    project.configure(dont_store_success_stderr=1)
    spec = BOWL + '@command p {x}\n@metric m from log after "m"\n@metric n from stderr after "n"'
    assert findings(project, spec) == []
    add_results(project, 10, outcome=1, elapsed_time=3)
    project.configure(daily_result_quota=500, report_grace_period=3600)
    assert findings(project, spec) == []
    assert_only(findings(project, spec + "\n@bundle 2"), WARNING, "or use @bundle auto")
    project.configure([*DAEMONS[:2], "sample_bitwise_validator --app sweep"], grace_period_hours=1)
    assert_only(findings(project, spec), ERROR, "never match")


def test_the_validators_scripts(project):
    validator = Validator(parse_spec(BOWL), Project(project.directory))
    project.configure([*DAEMONS[:2], " ".join(validator.words)])
    assert_only(findings(project), ERROR, "cannot run")
    validator.install()
    assert findings(project) == []
    in_stderr = BOWL.replace("@metric error", '@metric error from stderr after "e"')
    assert_only(findings(project, in_stderr), ERROR, "sample_trivial_validator")
    install(project, "1.4")  # whose validator takes these scripts' status 3 for a rejection
    assert_only(findings(project, confirm=False), ERROR, "`kotree validator` again")


def test_this_machines_name_means_the_databases_socket(project, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "127.0.0.1")
    monkeypatch.setenv("MYSQL_UNIX_PORT", project.server.socket)
    monkeypatch.setattr(socket, "create_connection", lambda *_, **__: pytest.fail("used TCP"))
    project.configure(db_host="127.0.0.1")
    assert findings(project) == []


def test_a_password_that_needs_another_package(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "nacl", None)
    project.sql("INSTALL SONAME 'auth_ed25519'")
    project.sql("CREATE USER curve@localhost IDENTIFIED VIA ed25519 USING PASSWORD('p')")
    project.configure(db_user="curve", db_passwd="p")
    assert_only(findings(project), FATAL, "pip install 'pymysql[rsa,ed25519]'")


def test_without_a_fanout_files_lie_in_one_folder(project):
    project.configure(uldl_dir_fanout="")
    assert Project(project.directory).upload_path("a") == project.directory / "upload/a"


@pytest.mark.parametrize(
    ("text", "words"), [(None, "no config.xml"), ("<boinc>\n<config>", "line 2")]
)
def test_what_is_not_a_project(text, words):
    if text:
        Path("config.xml").write_text(text)
    with pytest.raises(InputError, match=words):
        Project(Path())
