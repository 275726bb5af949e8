import gzip
import math
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from boinc_bridge import replicas, validator_main
from boinc_bridge.project import Project
from boinc_bridge.validator import Validator
from generator.programs.labels import number_after
from generator.programs.outputs import read_output
from specs import parse_spec
from tests.support.command import kotree, kotree_json

HEAD = "@application sweep\n@parameter x real [0 1]\n@goal x\n"
METRICS = "@metric a within 0.01\n@metric b within 5%\n@metric c within any\n@metric cpu_time"
MARKED = (
    '@metric a from stdout after "E"\n@metric b from log first after "step"\n'
    '@metric c from stderr after "took"'
)


@pytest.fixture(autouse=True)
def _project(_in_scratch_directory):
    for folder in ("bin", "templates", "upload"):
        Path(folder).mkdir()
    Path("config.xml").write_text(
        "<boinc><config><upload_dir>upload</upload_dir><download_dir>d</download_dir></config>"
        "</boinc>"
    )
    references = (f"<file_ref><open_name>{n}</open_name></file_ref>" for n in ("log", "stdout.txt"))
    Path("templates/sweep_out").write_text(f"<result>{''.join(references)}</result>")


def upload(*texts):
    """None is a file that the host did not send."""
    paths = [Path("upload", str(place)) for place in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.unlink(missing_ok=True)
        if text is not None:
            path.write_text(text)
    return [str(path) for path in paths]


def install(metrics=METRICS):
    Validator(parse_spec(HEAD + metrics), Project(Path()), reject_unreadable=True).install()


def python_command(action):
    return shlex.split(Path(f"bin/kotree_{action}_sweep").read_text().splitlines()[2])[:-1]


def passes(action, metrics, *texts):
    """The script's verdict, without the cost of a process."""
    install(metrics)
    status = validator_main.main(*python_command(action)[-2:], *upload(*texts))
    return {0: True, validator_main.REFUSED: False}[status]


def run(action, *texts):
    command = [f"bin/kotree_{action}_sweep", *upload(*texts)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("one", "other", "agree"),
    [
        ("a=1 b=100 c=1 cpu_time=1", '{"a": 1.01, "b": 95, "c": 77, "cpu_time": 9}', True),
        ("<out>1 100 1 5</out>", "<out>1 100 2</out>", True),
        ("a=1 b=100 c=1", "a=1.011 b=100 c=1", False),
        ("a=1 b=100 c=1", "a=1 b=94.9 c=1", False),
        ("a=nan b=inf c=1", "a=-1.#IND b=1.#INF c=nan", True),
        ("a=nan b=1 c=1", "a=1 b=1 c=1", False),
        ("a=1 b=inf c=1", "a=1 b=1e300 c=1", False),
        ("a=1 b=inf c=1", "a=1 b=-inf c=1", False),
        # From before the spec gained a metric or a parameter, or from two versions of the program.
        ("a=1", "a=1.001", True),
        ("a=1", "a=2", False),
        ("a=1 b=2", "a=1 b=2 c=3", True),
        ('<out params="">100</out>', '<out params="">101</out>', True),
        ("a=1", "b=1", False),
        # Unreadable.
        ("a=1 b=2 c=3", "c=3", False),
        ("a=1 b=2 c=3", "oops", False),
        ("a=1 b=2 c=3", None, False),
        ("a=1 b=2 c=3", "a=1 b=**** c=3", False),
        ("a=1 b=2 c=3", "a=1 c=3", False),
        ("diverged at 10:15", "diverged at 11:40", False),
        ("c=3 score 1", "c=3 score 2", False),
        ("<out>1 2</out>", "<out>1 2 3</out>", False),
        ("", "", False),
        ("diverged", "diverged", True),
    ],
)
def test_replicas_agree_within_the_tolerances(one, other, agree):
    assert passes("compare", METRICS, one, other) == agree
    assert passes("compare", METRICS, other, one) == agree


def test_the_default_tolerance_and_values_of_unknown_name():
    metrics = "@metric a\n@metric b"
    assert passes("compare", metrics, "a=1 b=0", "a=1.0000009 b=-0")
    assert not passes("compare", metrics, "a=1 b=0", "a=1.000002 b=0")
    assert not passes("compare", metrics, "<out>1</out>", "<out>2</out>")
    assert replicas.Rule("a", 0, math.inf).allows(0, 1)


def test_several_files_of_which_some_are_optional():
    assert passes("compare", METRICS, None, "a=1 b=2 c=3", "noise", "a=1 b=2 c=4")
    assert not passes("compare", METRICS, "a=1", "a=1 b=2 c=3", "a=1", "a=1 b=9 c=3")
    assert passes("compare", MARKED, "step 1 step 2", "E 5", "step 1 step 3", "E 4 E 5")
    assert not passes("compare", MARKED, "step 1", "E 5", "step 1", "E 6")
    assert passes("compare", MARKED, "step 1", "step 1")  # the template has since gained a file
    assert not passes("compare", MARKED, "E 5", "E 6")  # and a marker was then in another
    assert passes("compare", MARKED, "E 5 at 10:15", "E 5 at 11:40")


@pytest.mark.parametrize(
    ("texts", "accepted"),
    [
        (["a=1 b=2 c=3", None], True),
        (["noise", "b=nan"], True),
        (['<out params="1, 2, 3">1</out>', ""], True),
        (["a=1 from another template"], True),
        (["from another template"], False),
        (["a=****", "cpu_time=3"], False),
        (["", None], False),
    ],
)
def test_the_check_asks_for_any_one_metric(texts, accepted):
    assert passes("check", METRICS, *texts) == accepted


def test_the_scripts_speak_boincs_exit_statuses(monkeypatch):
    install()
    assert (run("check", "a=1", "").returncode, run("check", "", "").returncode) == (0, 1)
    assert run("compare", "a=1", "a=1").returncode == 0
    refused = run("compare", "a=1", "a=2")
    assert (refused.returncode, refused.stderr) == (1, "kotree: 0 1: a is 1.0 and 2.0\n")
    unmounted = run("check", None, None)
    assert (unmounted.returncode, "is its disk mounted?" in unmounted.stderr) == (3, True)
    Path("upload/loop").symlink_to("loop")
    assert subprocess.call(["bin/kotree_check_sweep", "upload/loop"]) == 3
    monkeypatch.setattr(sys, "executable", "/moved/python")
    install()
    assert run("compare", "a=1", "a=2").returncode == 3


def test_the_script_loads_no_installed_package():
    install('@metric a from log after "it\'s $HOME `x`"')
    python, *arguments = python_command("compare")
    paths = upload("it's $HOME `x` 1", "it's $HOME `x` 2")
    assert "-S" in arguments
    assert subprocess.call([python, *arguments, *paths]) == validator_main.REFUSED
    assert subprocess.call(["bin/kotree_compare_sweep", *paths]) == 1


OUTPUT = "host Müller\r\nµ = 1.5\r\n"
SAVED = {
    **{name: OUTPUT.encode(name) for name in ("cp1252", "utf-16", "utf-16-le", "utf-16-be")},
    "colours": f"\x1b[32m{OUTPUT}\x1b[0m".encode(),
    "a stray byte": b"h\xf4te\n" + OUTPUT.encode(),
    **{f"{count} zeros": bytes(count) + OUTPUT.encode() for count in (1, 3, 160, 161)},
    "zeros and utf-16": bytes(160) + OUTPUT.encode("utf-16-le"),
}


@pytest.mark.parametrize("saved", SAVED)
def test_the_script_and_the_daemon_read_the_same_value(saved):
    install('@metric a from log after "µ ="')
    (other,) = upload("µ = 2")
    Path("out").write_bytes(SAVED[saved])
    assert number_after(read_output(Path("out")), "µ =", first=False).value == 1.5
    finished = subprocess.run(["bin/kotree_compare_sweep", "out", other], capture_output=True)
    assert (finished.returncode, finished.stderr) == (1, b"kotree: out 0: a is 1.5 and 2.0\n")


KINDS = {
    'log column "Press" mean': ("Step Press\n0 1\n1 3\n", "Step Press\n0 2\n", "Step Press\n0 3\n"),
    "log key a[1].b": ('{"a": [0, {"b": 2}]}', '{"a": [9, {"b": 2.0}]}', '{"a": [0, {"b": 3}]}'),
    'log first match "(.+) took" in seconds': ("1m2s took", "1:02 took", "1m3s took"),
    'log after "used" in bytes': ("used 1 KiB", "used 1024", "used 1 kB"),
    "log size": ("abc", "xyz", "abcd"),
}


@pytest.mark.parametrize("marker", KINDS)
def test_the_script_compares_each_kind_of_marker(marker):
    install(f"@metric a from {marker}")
    one, same, other = KINDS[marker]
    assert (run("compare", one, same).returncode, run("compare", one, other).returncode) == (0, 1)


def test_a_unit_without_a_marker_and_a_derived_metric():
    metrics = "@metric a in seconds\n@metric b = 2*a"
    assert passes("compare", metrics, "a=1500ms", "<out>1.5</out>")
    assert not passes("compare", metrics, "a=1500ms", "a=1500s")
    assert Validator(parse_spec(HEAD + metrics), Project(Path())).unseen == []


def test_gzipped_uploads_are_compared():
    install("@metric a")
    packed = {name: gzip.compress(f"a={name}\n".encode()) for name in ("1.5", "1.50", "900")}
    for name, data in (packed | {"cut": packed["1.5"][:-6]}).items():
        Path("upload", name).write_bytes(data)
    others = ("upload/1.50", "upload/900", "upload/cut")
    verdicts = [subprocess.call(["bin/kotree_compare_sweep", "upload/1.5", b]) for b in others]
    assert verdicts == [0, 1, 1]


def test_the_size_of_an_output_that_clients_gzip_is_the_programs():
    template = Path("templates/sweep_out")
    packed = "<file_info><gzip_when_done/></file_info><file_info/>"
    template.write_text(packed + template.read_text())
    install("@metric a from log size")
    for name, size, level in (("one", 900, 0), ("same", 900, 9), ("other", 901, 9)):
        Path("upload", name).write_bytes(gzip.compress(bytes(size), level))
    arguments = python_command("compare")[-2:]
    verdicts = [
        validator_main.main(*arguments, "upload/same", "none", f"upload/{name}", "none")
        for name in ("one", "other")
    ]
    assert verdicts == [0, validator_main.REFUSED]


def test_files_with_no_metric_agree_only_if_they_unpack_to_the_same():
    install("@metric a")
    whole = gzip.compress(b"diverged", mtime=1)
    saved = {"one": whole, "same": gzip.compress(b"diverged", mtime=2), "cut": whole[:-6]}
    for name, data in (saved | {"other": gzip.compress(b"3.46")}).items():
        Path("upload", name).write_bytes(data)
    pairs = [("one", "same"), ("one", "other"), ("cut", "cut")]
    arguments = python_command("compare")[-2:]
    verdicts = [validator_main.main(*arguments, f"upload/{a}", f"upload/{b}") for a, b in pairs]
    assert verdicts == [0, validator_main.REFUSED, validator_main.REFUSED]


@pytest.mark.parametrize(("option", "folder"), [("", "results"), ("--outdir ../kept", "kept")])
def test_a_late_replica_is_compared_with_files_that_the_assimilator_moved(option, folder):
    entry = f"<daemon><cmd>sample_assimilator --app sweep {option}</cmd></daemon></boinc>"
    Path("config.xml").write_text(Path("config.xml").read_text().replace("</boinc>", entry))
    install()
    Path(folder, "0").mkdir(parents=True)
    Path(folder, "0", "sweep_t_7__file_log").write_text("a=1")
    canonical = [f"upload/sweep_t_7_0_r55_{place}" for place in (0, 1)]

    def verdict(action, *paths):
        return validator_main.main(*python_command(action)[-2:], *paths)

    assert verdict("compare", *upload("a=1", None), *canonical) == verdict("check", *canonical) == 0
    assert verdict("compare", *upload("a=2", None), *canonical) == validator_main.REFUSED
    # A replica that uploads nothing does not get those files for its own.
    nothing = [f"upload/sweep_t_7_2_r66_{place}" for place in (0, 1)]
    assert verdict("compare", *nothing, *canonical) == validator_main.REFUSED


@pytest.mark.parametrize("can_postpone", [False, True])
def test_a_fault_of_the_server_is_waited_out(monkeypatch, can_postpone):
    Path("bin/script_validator").write_text("\x7fELF " + "return transient error" * can_postpone)
    Path("bin/script_validator").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=":")

    def verdict(while_asleep, *paths):
        Path("sleep").write_text(f"#!/bin/sh\n{while_asleep}\n")
        Path("sleep").chmod(0o755)
        command = ["bin/kotree_compare_sweep", *paths]
        finished = subprocess.run(command, capture_output=True, text=True, timeout=60)
        return finished.returncode, finished.stderr.count("no verdict")

    install()
    assert verdict("echo a=1 > upload/0", "upload/0", "upload/0") == (0, 1)
    Path("upload/loop").symlink_to("loop")
    expected = (3, 0) if can_postpone else (1, 1)
    assert verdict("rm upload/loop", "upload/0", "upload/loop") == expected
    Path("bin/kotree_compare_sweep").rename("mended")
    monkeypatch.setattr(sys, "executable", "/moved/python")
    install()
    assert verdict("mv mended bin/kotree_compare_sweep", "upload/0", "upload/0") == (0, 1)


def test_an_app_that_returns_bundles_is_left_to_the_daemon():
    reference = "<file_ref><open_name>kotree_results</open_name></file_ref>"
    Path("templates/sweep_out").write_text(f"<result>{reference}</result>")
    Path("spec").write_text(HEAD + METRICS)
    finished = kotree("validator", "spec", "--project", ".")
    assert (finished.code, "sample_trivial_validator" in finished.err) == (2, True)


def test_what_a_score_prints_is_not_compared():
    scored = HEAD + '@score rate\n@metric a\n@metric b from score after "b"\n'
    Path("spec").write_text(scored)
    finished = kotree("validator", "spec", "--project", ".")
    assert (finished.code, "could reject every result" in finished.err) == (2, True)
    Path("spec").write_text(scored + "@metric c from log size")
    finished = kotree("validator", "spec", "--project", ".", "--reject-unreadable")
    assert (finished.code, "cannot run @score, so a is compared only if" in finished.err) == (
        0,
        True,
    )
    assert "b is in no output file" in finished.err


def test_the_command():
    Path("spec").write_text(HEAD + MARKED)
    finished = kotree("validator", "spec", "--project", ".")
    assert (finished.code, "c is in no output file" in finished.err) == (0, True)
    assert "--app sweep --compare_script kotree_compare_sweep</cmd>" in finished.out
    assert "<pid_file>kotree_validator_sweep.pid</pid_file>" in finished.out
    assert [path.name for path in Path("bin").iterdir()] == ["kotree_compare_sweep"]
    found = kotree_json("validator", "spec", "--project", ".", "--reject-unreadable")
    assert (len(found["scripts"]), found["not_compared"]) == (2, ["c"])
    assert "--init_script kotree_check_sweep" in found["daemon"]
    Path("spec").write_text(HEAD + '@metric c from stderr after "took"')
    finished = kotree("validator", "spec", "--project", ".")
    assert (finished.code, "sample_trivial_validator" in finished.err) == (2, True)
