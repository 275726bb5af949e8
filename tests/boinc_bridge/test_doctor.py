import os
from pathlib import Path

import pytest

from boinc_bridge.doctor import examine
from boinc_bridge.findings import Severity
from boinc_bridge.options import Options
from boinc_bridge.project import Project
from specs import InputError, parse_spec
from tests.support.boinc import DAEMONS
from tests.support.studies import BOWL

ASSIMILATOR = "script_assimilator -d 3 --app sweep --script take"
WATCHED = {"daemons": [*DAEMONS, ASSIMILATOR], "delete_delay_hours": 24}
TWO_INPUTS = (
    "<file_info/><file_info/><workunit><file_ref><open_name>a</open_name></file_ref>"
    "<file_ref><open_name>b</open_name></file_ref></workunit>"
)


def findings(project, spec=BOWL, **options):
    return examine(parse_spec(spec), Project(project.directory), Options(**options))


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
    spec = BOWL + "@command p --x {x}"
    assert_only(findings(project, spec), Severity.ERROR, "--passthrough_child")
    template = "<workunit><command_line>--passthrough_child</command_line></workunit>"
    (project.directory / "templates/sweep_in").write_text(template)
    assert findings(project, spec) == []


def test_permissions(project):
    os.chmod(project.directory / "bin/create_work", 0o644)
    assert_only(findings(project), Severity.FATAL, "cannot run")


def test_a_disabled_daemon_does_not_count(project):
    project.configure([*DAEMONS, f"{ASSIMILATOR}</cmd><disabled>1</disabled><cmd>"])
    assert findings(project) == []


@pytest.mark.parametrize(
    ("text", "words"), [(None, "no config.xml"), ("<boinc>\n<config>", "line 2")]
)
def test_what_is_not_a_project(text, words):
    if text:
        Path("config.xml").write_text(text)
    with pytest.raises(InputError, match=words):
        Project(Path())
