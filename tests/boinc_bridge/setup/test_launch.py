import subprocess
from pathlib import Path

import pytest

from boinc_bridge.setup import platforms
from boinc_bridge.setup.launch import launch_of
from specs import InputError, parse_spec
from tests.support.app_tools import ARM, LINUX, WINDOWS, binary, script
from tests.support.studies import BOWL


def launch(command):
    return launch_of(parse_spec(f"{BOWL}@command {command}"))


@pytest.mark.parametrize(
    ("command", "arguments", "printed"),
    [
        ("./p {x}", ["a b"], "|a b"),
        ("sh -u p {x}", ["-u", "p", "a b"], "|a b"),
        ("env V={y} sh p {x}", ["V=1 2", "sh", "p", "3"], "1 2|3"),
        ("env V={y} ./p {x}", ["./p", "3"], "|3"),
        # A job cannot choose other code, or other variables.
        ("sh p {x}", ["-c", "echo other"], "|echo other"),
        ("env V={y} ./p {x}", ["ENV=other", "./p"], "|./p"),
    ],
)
def test_a_host_starts_the_versions_program_with_the_jobs_own_arguments(
    command, arguments, printed
):
    script("p", 'printf "%s|%s" "${V-}" "$1"')
    way = launch(command)
    start = way.script("p", is_binary=False)
    Path("start").write_text(start)
    Path("job").mkdir()
    words = ["sh", Path("start").absolute(), *arguments]
    assert subprocess.run(words, cwd="job", capture_output=True, text=True).stdout == printed
    assert way.is_done_by(start)
    assert not launch("sh -e -u p").is_done_by(start)
    assert way.is_done_by(None) == (command == "./p {x}")


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("sh -c 'p {x}'", "gives sh no script file"),
        ("python3 -m p {x}", "gives python3 no script file"),
        ("python3 absent.py {x}", "gives python3 no script file"),
        ("timeout 5 p {x}", "through timeout"),
        ("env -i p {x}", "gives env an option"),
        ("p{x}", "lets each job choose the program"),
    ],
)
def test_a_command_that_would_send_code_in_its_jobs_is_refused(command, reason):
    Path("p").touch()
    with pytest.raises(InputError, match=reason):
        launch(command)


@pytest.mark.parametrize("platform", [LINUX, ARM, WINDOWS])
def test_a_header_tells_the_platform(platform):
    path = Path(binary("p", platform))
    assert platforms.platform_of(path) == platform
    assert [each for each in (LINUX, ARM, WINDOWS) if platforms.may_run(path, each)] == [platform]
    assert platforms.may_run(path, "aarch64-android-linux-gnu") == (platform != WINDOWS)


def test_only_some_platforms_have_a_shell():
    names = [LINUX, "arm64-apple-darwin", WINDOWS, "aarch64-android-linux-gnu", "sparc-sun-solaris"]
    assert list(map(platforms.has_shell, names)) == [True, True, False, False, False]
