"""Stand-ins for the programs that add apps to a project. Like BOINC's, they fail with status 0.

As a script, this is xadd or update_versions.
"""

import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pymysql

LINUX, ARM, WINDOWS = "x86_64-pc-linux-gnu", "aarch64-unknown-linux-gnu", "windows_x86_64"
PROJECT_XML = "<boinc>\n    <!-- ours -->\n    <app><name>other</name></app>\n{}</boinc>\n".format(
    "".join(f"    <platform><name>{name}</name></platform>\n" for name in (LINUX, ARM, WINDOWS))
)
# A signature is a digest of the file and the key, and the two keys are alike.
_SIGN = 'cat "$1" "$2" | md5sum | cut -c-32; echo .'
_VERIFY = '[ "$(cat "$2" "$4" | md5sum | cut -c-32; echo .)" = "$(cat "$3")" ]'


def equip(project):
    """Gives a FakeProject what setup needs of a new one, whose only app is `other`."""
    root = project.directory
    project.sql("DELETE FROM app WHERE name = 'sweep'")
    project.sql("DELETE FROM app_version")
    project.sql("DROP TABLE IF EXISTS platform")
    project.sql("CREATE TABLE platform (id SERIAL, name VARCHAR(191), deprecated INT DEFAULT 0)")
    project.insert("platform", [{"name": LINUX}])
    (root / "templates/sweep_out").unlink()
    for folder in ("apps", "keys", "html/inc"):
        (root / folder).mkdir(parents=True)
    for key in ("private", "public"):
        (root / f"keys/code_sign_{key}").write_text("key")
    (root / "project.xml").write_text(PROJECT_XML)
    python = f'exec "{sys.executable}" "{__file__}"'
    tools = {name: f'{python} {name} "$@"' for name in ("xadd", "update_versions")}
    for name, line in (tools | {"sign_executable": _SIGN, "crypt_prog": _VERIFY}).items():
        script(root / "bin" / name, line)
    project.configure(["feeder -d 3", "transitioner"], key_dir=root / "keys", debug_send=0)


def script(path, line):
    Path(path).write_text(f"#!/bin/sh\n{line}\n")
    Path(path).chmod(0o755)


def binary(path, platform=LINUX, content=""):
    """Only its header is real."""
    if platform == WINDOWS:
        head = b"MZ".ljust(60, b"\0") + struct.pack("<I4sH", 64, b"PE", 0x8664)
    else:
        head = b"\x7fELF\2".ljust(18, b"\0") + struct.pack("<H", {LINUX: 62, ARM: 183}[platform])
    Path(path).write_bytes(head + content.encode())
    Path(path).chmod(0o755)
    return path


def wrapper(path, platform=LINUX, *, is_old=False):
    return binary(path, platform, "job_desc" if is_old else "job_desc --passthrough_child")


def compute(project, unit, app):
    """Does what a client and the wrapper do with a work unit, under the app's version 1.00."""
    slot = project.directory.parent / f"slot_{unit['id']}"
    version = project.directory / "apps" / app / "1.00" / LINUX
    files = project.inputs(unit) | {
        file.findtext("logical_name"): version / file.findtext("physical_name")
        for file in ElementTree.parse(version / "version.xml").iter("file")
    }
    for name, path in files.items():
        (slot / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, slot / name)
    task = ElementTree.parse(slot / "job.xml").find("task")
    words = task.findtext("command_line").replace("$NTHREADS", "1").split()
    subprocess.run([slot / task.findtext("application"), *words], cwd=slot, check=True)
    project.succeed(unit, (slot / "kotree_results").read_bytes())


def xadd(cursor):
    for row in ElementTree.parse("project.xml").getroot():
        cursor.execute(f"INSERT INTO {row.tag} (name) VALUES (%s)", row.findtext("name"))


def update_versions(cursor):
    for folder in sorted(Path("apps").glob("*/*/*")):
        _, app, version, target = folder.parts
        platform, _, plan_class = target.partition("__")
        if platform == os.environ.get("FAILING_PLATFORM"):
            print("Error; app version not added")
            continue
        document = ""
        for file in ElementTree.parse(folder / "version.xml").iter("file"):
            name = file.findtext("physical_name")
            assert (folder / f"{name}.sig").exists()
            document += f"<name>{name}</name>\n<file_name>{name}</file_name>\n"
            document += f"<open_name>{file.findtext('logical_name')}</open_name>\n"
        cursor.execute(
            "INSERT INTO app_version (appid, platformid, version_num, plan_class, xml_doc)"
            " SELECT a.id, p.id, %s, %s, %s FROM app a, platform p"
            " WHERE a.name = %s AND p.name = %s",
            (version.replace(".", ""), plan_class, document, app, platform),
        )


if __name__ == "__main__":
    config = ElementTree.parse("config.xml").find("config")
    host, port = config.findtext("db_host").split(":")
    name = config.findtext("db_name")
    with pymysql.connect(host=host, port=int(port), user="root", database=name) as connection:
        connection.cursor().execute("SET sql_mode = ''")
        {"xadd": xadd, "update_versions": update_versions}[sys.argv[1]](connection.cursor())
        connection.commit()
