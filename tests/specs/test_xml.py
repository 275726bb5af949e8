"""Every reader of XML, in whichever package."""

from pathlib import Path

import pytest

from boinc_bridge.project import Project
from boinc_bridge.templates import OutputTemplate
from emulator.hosts import read_hosts
from generator import parse_job_file
from specs import InputError

CONFIG = (
    "<boinc><config><download_dir>d</download_dir><upload_dir>u</upload_dir>{}</config></boinc>"
)


def config(prolog, value, encoding="utf-8"):
    text = prolog + CONFIG.format(f"<db_passwd>{value}</db_passwd>")
    Path("config.xml").write_text(text, encoding=encoding)
    return Project(Path()).setting("db_passwd")


def template(prolog, value):
    config("", "")
    Path("templates").mkdir(exist_ok=True)
    reference = f"<file_ref><open_name>{value}</open_name></file_ref>"
    Path("templates/a_out").write_text(f"{prolog}<result>{reference}</result>")
    return OutputTemplate(Project(Path()), "a").open_names[0]


def job(prolog, value):
    return parse_job_file(f"{prolog}<job><params>{value}</params></job>").params[0]


def hosts(prolog, value):
    Path("h").write_text(f"{prolog}<hosts><host><p_fpops>{value}</p_fpops></host></hosts>")
    return read_hosts(Path("h")).speeds[0]


READERS = [config, template, job, hosts]


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    "doctype",
    ['[<!ENTITY e "2e9">]', '[<!ENTITY e SYSTEM "value">]', 'SYSTEM "entities.dtd"'],
)
def test_no_entity_is_expanded_and_nothing_is_fetched(read, doctype):
    Path("value").write_text("2e9")
    Path("entities.dtd").write_text('<!ENTITY e "2e9">')
    assert float(read('<?xml version="1.0"?>\n', "2e9")) == 2e9
    with pytest.raises(InputError):
        read(f"<!DOCTYPE a {doctype}>", "&e;")


@pytest.mark.parametrize("read", READERS)
def test_deep_nesting_is_refused(read):
    with pytest.raises(InputError, match=r"nested more than 256|depth|no host with a speed"):
        read("", "<a>" * 10_000 + "</a>" * 10_000)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_config_in_any_encoding(encoding):
    assert config('\n<?xml version="1.0"?>', "café &amp; co", encoding) == "café & co"


@pytest.mark.parametrize("password", ["a&hunter2;", "a<hunter2>", "a&hunter2"])
def test_a_password_that_breaks_config_is_not_quoted(password):
    with pytest.raises(InputError, match=r"on line 2; .* write & as &amp;") as caught:
        config("\n", password)
    assert "hunter2" not in str(caught.value)


def test_a_fanout_must_be_finite():
    Path("config.xml").write_text(CONFIG.format("<uldl_dir_fanout>inf</uldl_dir_fanout>"))
    with pytest.raises(InputError, match="is not a number"):
        Project(Path())


def test_a_job_file_takes_numbers_as_fortran_writes_them():
    text = "<params>1</params><expected_flops> 1.0D+03 </expected_flops><quorum>2.0</quorum>"
    assert parse_job_file(text) == (["1"], 1000, 2)
