"""A stand-in for BOINC's create_work --stdin, with the real one's traps.

A `create_work.json` in the project makes it misbehave: `die_after` chunks, `ignore` a setting,
`make_nothing`, or `wait` some seconds first.
"""

import argparse
import hashlib
import json
import re
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pymysql

CHUNK = 10  # the real one inserts about a megabyte at a time
DEFAULTS = {
    "rsc_fpops_est": 3.6e12,
    "rsc_fpops_bound": 8.64e13,
    "rsc_memory_bound": 5e8,
    "rsc_disk_bound": 1e9,
    "delay_bound": 604800,
    "min_quorum": 1,
    "target_nresults": 1,
    "max_error_results": 1,
    "max_total_results": 1,
    "max_success_results": 1,
}


def split(line):
    """Quotes group, and nothing escapes."""
    return [m[1] or m[2] or m[3] or "" for m in re.finditer(r""""([^"]*)"|'([^']*)'|(\S+)""", line)]


def hashed(directory, name):
    return Path(directory, f"{int(hashlib.md5(name.encode()).hexdigest()[1:8], 16) % 1024:x}", name)


def parse_line(line):
    if len(line.encode()) > 4094:
        sys.exit("fgets() buffer was too small")
    options, inputs, words = {}, [], iter(split(line))
    for word in words:
        if word in ("--wu_name", "--wu_template", "--command_line", "--priority"):
            options[word[2:]] = next(words)
        elif word.startswith("-"):
            sys.exit(f"create_work: bad stdin argument '{word}'")
        else:
            inputs.append(word)
    return options, inputs


def make_row(line, call, config, faults):
    options, inputs = parse_line(line)
    template = ElementTree.parse(options["wu_template"]).getroot()
    row = DEFAULTS | {
        "name": options["wu_name"],
        "batch": call.batch,
        "canonical_credit": call.credit,
        "keywords": call.keywords,
        "priority": options.get("priority", call.priority),
    }
    infos, work_unit = template.findall("file_info"), template.find("workunit")
    if len(infos) != len(work_unit.findall("file_ref")):
        sys.exit("#file refs != #file infos")
    for info, reference in zip(infos, work_unit.findall("file_ref"), strict=True):
        name = info.findtext("physical_name") or inputs.pop(0)
        if not hashed(config.findtext("download_dir"), name).exists():
            sys.exit(f"process_input_template: md5_file: {name} not found")
        ElementTree.SubElement(info, "name").text = name
        ElementTree.SubElement(reference, "file_name").text = name
    if inputs:
        sys.exit("more input files given than the template has")
    if "command_line" in options and work_unit.find("command_line") is not None:
        sys.exit("Can't specify command line; already specified")
    for element in [e for e in work_unit if e.tag in row]:
        work_unit.remove(element)
        if element.tag != faults.get("ignore"):
            whole = not element.tag.startswith("rsc_")
            row[element.tag] = (
                int(re.match(r"\d+", element.text)[0]) if whole else float(element.text)
            )
    if max(row["max_error_results"], row["max_success_results"]) > row["max_total_results"]:
        sys.exit("max_error_results or max_success_results > max_total_results")
    xml = "".join(ElementTree.tostring(e, encoding="unicode") for e in (*infos, work_unit))
    if "command_line" in options:
        xml = xml.replace(
            "<workunit>", f"<workunit><command_line>{options['command_line']}</command_line>"
        )
    now = int(time.time())
    return row | {"xml_doc": xml, "result_template_file": call.result_template, "create_time": now}


def main():
    parser = argparse.ArgumentParser()
    for flag in ("--appname", "--result_template"):
        parser.add_argument(flag)
    for flag in ("--batch", "--priority"):
        parser.add_argument(flag, type=int, default=0)
    parser.add_argument("--credit", type=float, default=0)
    parser.add_argument("--keywords", default="")
    parser.add_argument("--stdin", action="store_true")
    call = parser.parse_args()
    config = ElementTree.parse("config.xml").find("config")
    faults = (
        json.loads(Path("create_work.json").read_text())
        if Path("create_work.json").exists()
        else {}
    )
    if faults.get("count_calls"):
        with open("calls", "a") as calls:
            calls.write(".")
    if "wait" in faults:
        time.sleep(faults["wait"])
    if not Path(call.result_template).exists() or faults.get("make_nothing"):
        print(f"result template file {call.result_template} doesn't exist", file=sys.stderr)
        return
    host, port = config.findtext("db_host").split(":")
    connection = pymysql.connect(
        host=host,
        port=int(port),
        user="root",
        database=config.findtext("db_name"),
        sql_mode="",
        autocommit=True,
    )
    cursor = connection.cursor()
    cursor.execute("SELECT id FROM app WHERE name = %s", [call.appname])
    (app,) = cursor.fetchone()
    lines = sys.stdin.readlines()
    for chunk, start in enumerate(range(0, len(lines), CHUNK)):
        if chunk == faults.get("die_after"):
            sys.exit("wu.insert_batch() failed")
        rows = [
            make_row(line, call, config, faults) | {"appid": app}
            for line in lines[start : start + CHUNK]
        ]
        # Unescaped, as in the real one.
        values = ", ".join("(" + ", ".join(f"'{v}'" for v in row.values()) + ")" for row in rows)
        try:
            cursor.execute(f"INSERT INTO workunit ({', '.join(rows[0])}) VALUES {values}")
        except pymysql.Error as error:
            sys.exit(f"MySQL error: {error.args[1]}\n{values}")


if __name__ == "__main__":
    main()
