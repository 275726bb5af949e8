"""`kotree setup`, on a project whose tools are stand-ins."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from boinc_bridge.project import Project, this_host
from tests.support import app_tools
from tests.support.app_tools import ARM, LINUX, PROJECT_XML, WINDOWS, binary, equip, script
from tests.support.command import kotree
from tests.support.studies import BOWL

COMMAND = "@command ./solve {x} {y}\n"
FOR_WINDOWS = ["--wrapper", "wrapper.exe", "--program", "solve.exe"]


@pytest.fixture
def setup(project):
    equip(project)
    for name, platform in {"wrapper": LINUX, "wrapper_arm": ARM, "wrapper.exe": WINDOWS}.items():
        app_tools.wrapper(name, platform)
    binary("solve.exe", WINDOWS)
    script("solve", 'echo "error=$1"')
    Path("s.kotree").write_text(BOWL + COMMAND)

    def run(*words, spec="s.kotree", wrapper=("--wrapper", "wrapper"), apply=("--apply",)):
        return kotree("setup", spec, "--project", project.directory, *wrapper, *words, *apply)

    return run


def state(project):
    """All but what setup keeps for itself."""
    paths = (p for p in project.directory.rglob("*") if "kotree_setup" not in p.parts)
    files = {p: p.read_bytes() if p.is_file() else None for p in paths}
    return files, project.sql("SELECT * FROM app"), project.sql("SELECT * FROM app_version")


def versions(project):
    query = "SELECT * FROM app_version v JOIN platform p ON p.id = platformid ORDER BY v.id"
    return [(v["version_num"], v["name"], v["plan_class"]) for v in project.sql(query)]


def daemons(project):
    return [c.words for c in Project(project.directory).commands if c.is_daemon]


def slot(project, version="1.00", target=LINUX):
    """The version's files by their logical names, as a client lays them out."""
    (folder,) = project.directory.glob(f"apps/sweep/{version}/{target}")
    return {
        file.findtext("logical_name"): folder / file.findtext("physical_name")
        for file in ElementTree.parse(folder / "version.xml").iter("file")
    }


def test_a_plan_changes_nothing_and_neither_does_a_second_run(project, setup):
    config = project.directory / "config.xml"
    config.write_text(config.read_text().replace("<daemons>", "<!-- mine -->\n<daemons>"))
    config.chmod(0o640)
    before = state(project)
    plan = setup(apply=())
    assert (plan.code, state(project)) == (0, before)
    assert not (project.directory / "kotree_setup").exists()
    assert f"Release version 1.00 for {LINUX}" in plan.out
    assert "+ <debug_send>1</debug_send>" in plan.out

    done = setup()
    assert (done.code, "fix:" in done.out) == (0, False), done.out
    assert versions(project) == [(100, LINUX, "")]
    assert daemons(project) == [
        ["feeder", "-d", "3", "--allapps", "--priority_order_create_time"],
        ["transitioner"],
        ["sample_trivial_validator", "-d", "2", "--app", "sweep"],
        [
            *(sys.executable, "-m", "kotree_cli", "daemon", os.path.abspath("s.kotree")),
            *("--project", str(project.directory)),
            *("--db", f"sqlite:///{project.directory}/kotree.db"),
        ],
    ]
    assert Project(project.directory).flag("one_result_per_user_per_wu")
    assert Project(project.directory).number("report_grace_period") == 3600
    assert ("<!-- mine -->" in config.read_text(), config.stat().st_mode & 0o777) == (True, 0o640)
    (backup,) = project.directory.glob("kotree_setup/backup_*")
    assert (backup / "config.xml").read_bytes() == before[0][config]
    assert (backup / "project.xml").read_text() == PROJECT_XML
    assert not backup.stat().st_mode & 0o077

    template = project.directory / "templates/sweep_out"
    template.write_text(template.read_text().replace("256000000", "9000000"))
    after = state(project)
    assert "nothing needs to change" in setup(wrapper=()).out
    assert state(project) == after


def test_a_platform_joins_the_version_and_a_changed_program_makes_a_new_one(project, setup):
    setup()
    os.remove("wrapper")  # the version has it
    setup("--wrapper", "wrapper_arm", wrapper=())
    assert versions(project) == [(100, LINUX, ""), (100, ARM, "")]
    binary("threaded")
    setup("--program", f"{LINUX}__mt=threaded", wrapper=())
    script("solve", "echo error=0")
    project.sql("UPDATE app_version SET deprecated = 1 WHERE platformid = 2")
    assert "(changed: solve)" in setup(wrapper=()).out
    assert versions(project)[2:] == [(100, LINUX, "mt"), (101, LINUX, "")]
    files = slot(project, "1.01")
    assert (project.directory / "download" / files["solve"].name).read_text().endswith("error=0\n")


def test_a_second_spec_joins_the_daemon_and_options_change_only_when_given(project, setup):
    setup("--no-confirm", "--jobs", 5, "--study", "sweep")
    Path("t.kotree").write_text(BOWL.replace("sweep", "second") + COMMAND)
    done = setup("--confirm", spec="t.kotree")
    assert "options hold for its other studies too" in done.out
    (words,) = (words[4:] for words in daemons(project) if "daemon" in words)
    assert words[:2] == [os.path.abspath(name) for name in ("s.kotree", "t.kotree")]
    assert " --jobs 5 --db " in shlex.join(words)
    assert "--no-confirm" not in words
    assert words[-4:] == ["--study", "sweep", "--study", "second"]
    assert "would lose sight of them" in setup("--db", "other.db").err
    Path("copy").mkdir()
    shutil.copy("s.kotree", "copy/u.kotree")
    script("copy/solve", "echo error=1")
    assert "with another program" in setup(spec="copy/u.kotree").err
    shutil.copy("solve", "copy")
    assert "--study second --study u</cmd>" in setup(spec="copy/u.kotree", apply=()).out


def test_a_running_daemon_is_left_running_and_named_for_a_restart(project, setup):
    pids = project.directory / f"pid_{this_host()}"
    pids.mkdir()
    hold = "import fcntl; fcntl.lockf(f := open('feeder.lock', 'w'), fcntl.LOCK_EX); input('!')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-S", "-c", hold], cwd=pids, **pipes) as feeder:
        feeder.stdout.read(1)
        assert "kill -HUP" in (out := setup().out)
        assert f"cat {pids.name}/feeder.pid" in out
        # With --allapps already there, it would still not serve an app that is added.
        Path("t.kotree").write_text(BOWL.replace("sweep", "second") + COMMAND)
        assert "restart the daemon feeder" in setup(spec="t.kotree", apply=()).out
        assert feeder.poll() is None
        feeder.communicate(b"\n")
    assert "restart" not in setup(spec="t.kotree", apply=()).out


def test_an_offline_key_takes_two_runs_and_a_wrong_signature_is_caught(project, setup):
    shutil.move(project.directory / "keys/code_sign_private", "key")
    before = state(project)
    folder = project.directory / "kotree_setup/sweep_to_sign"

    def sign(asked, key):
        loop = re.search(r"(?s)for f in .*done", asked.err)[0].replace(
            "PATH/TO/code_sign_private", key
        )
        path = f"{project.directory}/bin:{os.environ['PATH']}"
        subprocess.run(["sh", "-c", loop], cwd=folder, env={"PATH": path}, check=True)

    sign(first := setup(), "/dev/null")
    second = setup()
    assert (first.code, second.code, state(project)) == (1, 1, before)
    assert second.err.count("does not match") == 4
    sign(second, os.path.abspath("key"))
    for signature in folder.glob("*.sig"):  # as PowerShell saves it
        signature.write_text(signature.read_text(), "utf-16", newline="\r\n")
    assert (setup(wrapper=()).code, versions(project)) == (0, [(100, LINUX, "")])
    script("solve", "echo error=0")
    assert re.findall(r"  kotree_\w+ \((.*)\)", setup().err) == ["solve"]
    with open("solve.sig", "w") as beside:
        subprocess.run([project.directory / "bin/sign_executable", "solve", "key"], stdout=beside)
    assert (setup().code, versions(project)[-1]) == (0, (101, LINUX, ""))


def test_a_quiet_failure_is_found_and_the_next_run_finishes(project, setup, monkeypatch):
    before = state(project)[0]
    monkeypatch.setenv("FAILING_PLATFORM", ARM)
    failed = setup("--wrapper", "wrapper_arm")
    assert (failed.code, f"did not add {ARM}" in failed.err) == (1, True)
    assert all(state(project)[0][path] == content for path, content in before.items())
    assert [path.name for path in project.directory.glob("apps/*/*/*")] == [LINUX]
    monkeypatch.delenv("FAILING_PLATFORM")
    assert setup(wrapper=()).code == 0
    assert versions(project) == [(100, LINUX, ""), (100, ARM, "")]


def test_if_config_xml_cannot_be_written_no_file_changes(project, setup):
    (project.directory / ".config.xml.partial").symlink_to("absent/folder")
    failed = setup()
    assert (failed.code, "config.xml is as it was" in failed.err) == (1, True)
    assert (project.directory / "project.xml").read_text() == PROJECT_XML
    assert not list(project.directory.glob("templates/*"))


def test_a_version_that_someone_else_is_preparing_is_not_released(project, setup):
    setup()
    shutil.copytree(project.directory / "apps/sweep", project.directory / "apps/other")
    script("solve", "echo error=0")
    setup()
    assert versions(project) == [(100, LINUX, ""), (101, LINUX, "")]


def test_windows_gets_plain_jobs_and_so_do_the_others(project, setup):
    Path("given").write_text("{x}")
    more = '@stdin given\n@metric n from log.txt after "n"\n'
    Path("s.kotree").write_text(BOWL + COMMAND + more)
    done = setup(*FOR_WINDOWS)
    assert (done.code, "fix:" in done.out) == (0, False), done.out
    for target, name in ((LINUX, "solve"), (WINDOWS, "solve.exe")):
        files = slot(project, target=target)
        assert set(files) == {"kotree_wrapper", "job.xml", name}
        task = ElementTree.parse(files["job.xml"]).find("task")
        assert (task.findtext("application"), task.findtext("stdin_filename")) == (name, "stdin")
    assert files["kotree_wrapper"].suffix == ".exe"
    assert kotree(*daemons(project)[-1][3:], "--once", "--jobs", 1).code == 0
    assert project.arguments(project.units()[0])[0] == "--passthrough_child"
    returned = ElementTree.parse(project.directory / "templates/sweep_out").iter("open_name")
    assert [each.text for each in returned] == ["stdout", "out", "log.txt"]


def test_an_app_keeps_its_runner_while_work_is_out(project, setup):
    setup()
    project.insert("workunit", [{"name": "open", "appid": 3}])
    assert "work units that are out would fail" in setup(*FOR_WINDOWS).err
    project.sql("UPDATE workunit SET assimilate_state = 2")
    assert setup(*FOR_WINDOWS).code == 0
    assert versions(project)[1:] == [(101, WINDOWS, ""), (101, LINUX, "")]
    assert "kotree_results" not in (project.directory / "templates/sweep_out").read_text()


# The spec's last lines, more options, and the reason.
REFUSALS = [
    (f"{COMMAND}@success exit 10", FOR_WINDOWS, f"{WINDOWS} cannot run .*status 10"),
    (f"{COMMAND}@bundle 5", FOR_WINDOWS, "@bundle puts several"),
    ("@command ./solve {slot}", FOR_WINDOWS, "{slot} is filled in by the runner"),
    ("@command ./solve 'a b'", FOR_WINDOWS, "cannot pass on the argument 'a b'"),
    ("@command sh solve {x}", FOR_WINDOWS, "must start with the program itself"),
    (COMMAND, [*FOR_WINDOWS, "--program", f"{LINUX}__mt=solve"], "mt adds --nthreads"),
    (COMMAND, ["--wrapper", "old.exe", "--program", "solve.exe"], "wrappers of one release"),
    (COMMAND, ["--wrapper", "wrapper.exe"], "is a script, which windows_x86_64 cannot"),
    (COMMAND, ["--program", "solve.exe"], f"--wrapper {WINDOWS}=PATH"),
    (COMMAND, ["--program", f"{LINUX}=solve.exe"], f"is for {WINDOWS}, and cannot run"),
    (COMMAND, ["--program", "windows_x86-64=solve.exe"], "did you mean 'windows_x86_64'"),
    (COMMAND, ["--program", f"{LINUX}__a'b=solve"], "plan class named"),
    (COMMAND, ["--wrapper", "solve.exe"], "not BOINC's `wrapper`"),
    (COMMAND, ["--program", "absent"], "no such file"),
    (COMMAND, ["--program", "data"], "has no #! line"),
    (COMMAND, ["--file", "it's"], "cannot take the name"),
    ("@command ./solve data", [], "add `@input data file data`"),
    (f"{COMMAND}@stdin slotted", [], "fills that in only in arguments"),
    ("", [], "has no @command"),
]


def test_what_would_fail_on_hosts_is_refused(project, setup):
    app_tools.wrapper("old.exe", WINDOWS, is_old=True)
    for name in ("data", "it's", "slotted"):
        Path(name).write_text("{slot}")
    before = state(project)
    for lines, words, reason in REFUSALS:
        Path("s.kotree").write_text(BOWL + lines)
        refused = setup(*words)
        assert re.search(reason, refused.err, re.DOTALL), refused
        assert (refused.code, state(project)) == (2, before), reason


@pytest.mark.parametrize(
    ("app", "statement", "reason"),
    [
        ("other", "INSERT app_version (appid, platformid, version_num) VALUES (2, 1, 7)", "0.07"),
        ("other", "INSERT workunit (appid, name) VALUES (2, 'w')", "its work units"),
        ("other", "UPDATE app SET deprecated = 1", "is deprecated"),
        ("Other", "DO 0", "has an app 'other'"),
        ("theirs", "DO 0", "did not make .*theirs_out"),
        ("new", "INSERT app (name) SELECT seq FROM seq_1_to_9", "more than 10 apps"),
        ("a..b", "DO 0", "cannot have an app named"),
    ],
)
def test_other_peoples_apps_come_to_no_harm(project, setup, app, statement, reason):
    (project.directory / "templates/theirs_out").touch()
    project.sql(statement)
    Path("s.kotree").write_text(BOWL.replace("sweep", app) + COMMAND)
    before = state(project)
    refused = setup()
    assert (refused.code, state(project)) == (2, before)
    assert re.search(reason, refused.err), refused.err


def test_what_hosts_may_lack_is_named(setup, monkeypatch):
    listing = "NEEDED libfast.so.2\n NEEDED libm.so.6\nVersion References: GLIBC_2.9 GLIBC_2.34"
    script("objdump", f'case $2 in *solve) echo "{listing}";; esac')
    monkeypatch.setenv("PATH", os.getcwd(), prepend=os.pathsep)
    script("tool.py", "")
    Path("t.kotree").write_text(f"{BOWL}@command python3 tool.py {{x}}")
    assert "tool.py fails on hosts that lack python3" in setup(spec="t.kotree", apply=()).out
    binary("solve")
    binary("libfast.so.2")
    out = setup("--program", "__wide=solve", apply=()).out
    assert "solve needs libfast.so.2, which" in out
    assert "glibc is older than 2.34" in out
    assert "knows no plan class wide" in out
    assert "needs libfast" not in setup("--file", "libfast.so.2", apply=()).out
