from pathlib import Path

import pytest

from emulator.application import load_application
from emulator.campaign import plan_trials
from emulator.campaign_file import read_campaign
from emulator.hosts import read_hosts
from emulator.traces import read_traces
from specs import InputError, parse_spec

HOST = "<host><p_model>{}</p_model><p_fpops>2e9</p_fpops></host>\n"
CAMPAIGN = 'references = ["rnd"]\nmethods = { rnd = {} }\nscenarios = { a = "a.kotree" }\n'


def write(text, encoding="utf-8"):
    Path("f").write_text(text, encoding=encoding)
    return Path("f")


def trace(path):
    return read_traces([path])


def runs(path):
    return load_application(parse_spec("@parameter x real [0 1]\n@goal x"), [path])


@pytest.mark.parametrize("name", ["<a>" * 300, "<!--", "<![CDATA[", "é & \x1b", "</hosts>"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_one_hosts_name_does_not_spoil_the_others(name, encoding):
    export = f"<hosts>{HOST.format(name)}{HOST.format('x') * 3}</hosts>"
    assert len(read_hosts(write(export, encoding))) >= 3


@pytest.mark.parametrize(
    "text",
    [
        "Peers of May\n\na 2.0 0 1.0D+01 30 50\n",
        "0,0 proc_start\n10,0 PROC_STOP\n1.2.3 power_on\n30 proc_start\n50 power_off\n",
        "host;start;end\na;31.01.2026 00:00;31.01.2026 00:00:10\n"
        "a;31.01.2026 00:00:30;31.01.2026 00:00:50\n",
    ],
)
def test_traces_however_they_were_saved(text):
    sessions = trace(write(text))
    assert (sessions.starts.tolist(), sessions.ends.tolist()) == ([0, 30], [10, 50])


def test_a_campaign_from_a_word_processor():
    curly = CAMPAIGN.replace('"rnd"', "\u201crnd\u201d").replace(" =", "\u00a0=")
    assert read_campaign(write(curly, "cp1252")) == read_campaign(write(CAMPAIGN))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CAMPAIGN + "hours = 0", "f: Expected `int` >= 1 - at `hours`"),
        (CAMPAIGN + "liars = nan", ">= 0.0 - at `liars`"),
        (CAMPAIGN + "host_count = true", "got `bool` - at `host_count`"),
        (CAMPAIGN + "seeds = []", "length >= 1 - at `seeds`"),
        (CAMPAIGN + "seeds = [1, -2]", r">= 0 - at `seeds\[1\]`"),
        (CAMPAIGN.replace("{}", "3"), "f, method rnd: Expected `object`, got `int`"),
        (CAMPAIGN.replace("{}", "{ unsnet = 1 }"), "method rnd: .*`unsnet`; did you mean 'unsent'"),
        (CAMPAIGN.replace('"a.kotree"', "{}"), "f, scenario a: .*missing required field `parts`"),
    ],
)
def test_a_campaigns_mistake_is_named_with_its_place(text, message):
    with pytest.raises(InputError, match=message):
        read_campaign(write(text))


def test_a_campaigns_finished_trials_keep_their_keys():
    Path("a.kotree").write_text("@parameter x real [0 1]\n@goal x\n@model\n$time=60;")
    campaign = read_campaign(write(CAMPAIGN + "hours = 24\ntick_minutes = 2.5\nseeds = [1]"))
    assert [trial.key for trial in plan_trials(campaign, Path())] == ["224b517fbfb911eaf9509de4"]


BAD_FILES = {
    "middle of a host": (read_hosts, "<hosts>" + HOST + HOST[:20]),
    "has no </host>": (read_hosts, "<hosts>" + "x" * 2**20),
    "write 95% as 0.95": (read_hosts, "p_fpops,on_frac\n2e9,95\n"),
    "not a number of computers": (read_hosts, "p_fpops,count\n2e9,inf\n"),
    "line 1: expected a name": (trace, "a 2 x 10 30 50\nb 2 0 10 30 50\n"),
    "ends before it starts": (trace, "a 2 0 10 50 30\n"),
    "nor a Kernel Tuner cache": (runs, '{"cache":' + "[" * 100_000),
    "neither a table": (runs, "{}"),
    "nested too deeply": (read_campaign, "a = " + "[" * 10_000),
    "too deeply": (read_campaign, "a." * 100_000 + "a = 1"),
    "is not TOML": (read_campaign, "hours = " + "9" * 5000),
    "limit for host_count": (read_campaign, CAMPAIGN + "host_count = 1_000_000_000"),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_bad_files_are_explained(message):
    read, text = BAD_FILES[message]
    with pytest.raises(InputError, match=message):
        read(write(text))
