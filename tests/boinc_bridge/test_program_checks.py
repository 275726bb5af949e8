"""What the doctor says that an app's versions cannot do."""

from pathlib import Path

import pytest

from boinc_bridge.doctor import examine
from boinc_bridge.findings import Severity
from boinc_bridge.options import Options
from boinc_bridge.project import Project
from specs import parse_spec
from tests.support.boinc import OUTPUT_TEMPLATE
from tests.support.studies import BOWL

PASSES_STDIN = "<stdin_filename> stdin </stdin_filename>"
APPEND, PASSTHROUGH = "<append_cmdline_args/>", "--passthrough_child"
JOB = f"<job_desc><task>{APPEND}</task></job_desc>"
OLD = {"wrapper_1": "", "job.xml": JOB, "program": ""}
NEW = OLD | {"wrapper_1": PASSTHROUGH}
DOCKER = {"docker_wrapper_9": ""}
RUNNER = NEW | {"job.xml": "<job_desc><application>kotree_runner</application></job_desc>"}
# Not well-formed, as BOINC's own sample is not.
CLASSES = """<plan_classes>
<plan_class><name> wide </name><nthreads_cmdline> 1 </nthreads_cmdline></plan_class>
<plan_class><name>mt</name><!-- <nthreads_cmdline/> --><max_threads>2<max_threads></plan_class>
<plan_class><name>big</name><mem_usage_per_cpu_mb>100</mem_usage_per_cpu_mb></plan_class>
</plan_classes>"""


def assert_found(project, spec, severity, words):
    found = examine(spec, Project(project.directory), Options())
    expected = [(severity, True)] if severity else []
    assert [(f.severity, words in f"{f.problem} {f.fix}") for f in found] == expected, found


def add_version(project, name, files):
    folder = project.directory / "apps/sweep" / name
    folder.mkdir(parents=True)
    for file, text in files.items():
        (folder / file).write_text(text)


def start_jobs_with(project, line):
    template = f"<input_template><workunit><command_line>{line}</command_line></workunit>"
    (project.directory / "templates/sweep_in").write_text(f"{template}</input_template>")


@pytest.mark.parametrize(
    ("lines", "task", "severity", "words"),
    [
        ("@success exit 0 10 20", None, Severity.ERROR, "exit status 10, 20"),
        ("@command p {slot}", None, Severity.FATAL, "$GPU_DEVICE_NUM"),
        ("@cores 4", None, Severity.WARNING, "plan class"),
        ("@time_limit 20", None, Severity.ERROR, "most hosts will not stop"),
        ("@time_limit 360", None, Severity.WARNING, "over 3 times the reference speed"),
        ("@stdin given", None, Severity.ERROR, "no job.xml"),
        ("@stdin given", "", Severity.ERROR, "1.10/linux/job_2.xml does not pass on"),
        ("@stdin given\n@input stdin file given", None, Severity.FATAL, "rename that @input"),
        ("@score absent", None, Severity.FATAL, "'absent' of @score"),
        ("@command p 'a b'", "", Severity.ERROR, "breaks 'a b'"),
        ("", "<time_limit>9</time_limit>", Severity.WARNING, "as a success"),
        ("@cases c.csv\n@command p {extra}", None, Severity.FATAL, "empty argument"),
        ("@parameter c choice [MANY '']\n@command p {c}", None, Severity.FATAL, "empty argument"),
        ("@stdin given\n@time_limit 600\n@success exit 0", PASSES_STDIN, None, ""),
        ("@let slot = 1\n@command p {slot} 'a b'", None, None, ""),
        ('@score cat out\n@metric m from score after "m"', None, None, ""),
    ],
)
def test_the_doctor_names_what_boinc_cannot_do(project, lines, task, severity, words):
    Path("given").write_text("{x}")
    Path("c.csv").write_text("name,extra\n" + "a,-v\n" * 5000 + "b,\nc,-v\n")
    if task is not None:
        for version, text in (("1.9", "<time_limit>9</time_limit>"), ("1.10", task)):
            folder = project.directory / f"apps/sweep/{version}/linux"
            folder.mkdir(parents=True)
            (folder / "job_2.xml").write_text(f"<job_desc><task>{APPEND}{text}</task></job_desc>")
    spec = parse_spec(BOWL + lines.replace("MANY", " ".join(f"v{i}" for i in range(5000))))
    assert_found(project, spec, severity, words)


@pytest.mark.parametrize(
    ("files", "plan_class", "line", "arguments", "words"),
    [
        (NEW, "wide", PASSTHROUGH, "{x}", "clients put --nthreads after our arguments"),
        (OLD, "wide", "", "{x}", "clients put --nthreads after our arguments"),
        (NEW | {"program": "usage: --nthreads N"}, "wide", PASSTHROUGH, "{x}", None),
        (NEW, "mt", PASSTHROUGH, "{x}", None),
        (NEW, "wide", "", "", None),
        (NEW, "big", "", "", "add --memory_size_mb"),
        (OLD, "", PASSTHROUGH, "{x}", "too old to know"),
        (NEW | {"job.xml": "<job_desc/>"}, "", PASSTHROUGH, "{x}", "does not hand the arguments"),
        (DOCKER, "", "", "--config {x}", "takes --config for its own"),
        (DOCKER, "", "", "'$HOME'", "breaks '$HOME'"),
        (DOCKER, "", "", "a" * 800, "800 bytes of arguments"),
        (DOCKER, "", "", "--config={x} a;b", None),
    ],
)
def test_arguments_must_reach_the_program_as_they_are(
    project, files, plan_class, line, arguments, words
):
    (project.directory / "plan_class_spec.xml").write_text(CLASSES)
    add_version(project, f"1.00/linux__{plan_class}", files)
    start_jobs_with(project, line)
    spec = parse_spec(f"{BOWL}@command p {arguments}")
    assert_found(project, spec, words and Severity.ERROR, words)


def test_the_stock_mt_class_adds_arguments_until_its_version_is_deprecated(project):
    add_version(project, "1.05/linux__mt", NEW)
    start_jobs_with(project, PASSTHROUGH)
    spec = parse_spec(f"{BOWL}@command p {{x}}")
    assert_found(project, spec, Severity.ERROR, "clients put --nthreads")
    row = {"appid": 1, "version_num": 105, "plan_class": "mt", "xml_doc": "<name>program</name>"}
    project.insert("app_version", [row | {"deprecated": 1}])
    assert_found(project, spec, None, "")


def test_a_buda_job_must_name_its_app_and_goes_through_docker(project):
    project.sql("UPDATE app SET name = 'buda' WHERE id = 1")
    project.configure(["feeder --allapps --priority_order", "transitioner", "validator --app buda"])
    (project.directory / "templates/buda_out").write_text(OUTPUT_TEMPLATE)
    spec = parse_spec(BOWL.replace("sweep", "buda") + "@command p --verbose {x}")
    assert_found(project, spec, Severity.ERROR, "has no <buda_app_name>")
    (project.directory / "templates/buda_in").write_text(
        "<input_template><workunit><buda_app_name>a</buda_app_name></workunit></input_template>"
    )
    assert_found(project, spec, Severity.ERROR, "takes --verbose for its own")


@pytest.mark.parametrize(
    ("files", "lines", "words"),
    [
        (RUNNER, "@command p {slot} 'a b' ''\n@success exit 10\n@time_limit 5\n@stdin s", None),
        (RUNNER, "@command sh s {x}", "starts its program in another way"),
        (NEW, "@command p {x}", "does not start"),
    ],
)
def test_the_runner_lifts_the_wrappers_limits(project, files, lines, words):
    Path("s").write_text("{x}")
    template = OUTPUT_TEMPLATE.replace(">out<", ">kotree_results<")
    (project.directory / "templates/sweep_out").write_text(template)
    add_version(project, "1.00/linux__mt", files | {"s": ""})
    assert_found(project, parse_spec(BOWL + lines), words and Severity.ERROR, words)
