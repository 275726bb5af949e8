"""A BOINC project without BOINC: its real tables in MariaDB, and its daemons' moves as methods.

The two tables of columns and indexes beside this file were dumped from a 1.6.2 server.
"""

import csv
import json
import re
import shutil
import sys
from itertools import groupby
from pathlib import Path
from xml.etree import ElementTree

import pymysql
from faker import Faker

from tests.support import create_work

HERE = Path(__file__).parent
HOST_SPEED = 5e9
OUTPUT_TEMPLATE = """<output_template>
<file_info><name><OUTFILE_0/></name><generated_locally/><upload_when_present/>
<max_nbytes>100000</max_nbytes><url><UPLOAD_URL/></url></file_info>
<result><file_ref><file_name><OUTFILE_0/></file_name><open_name>out</open_name></file_ref></result>
</output_template>
"""
DAEMONS = ["feeder -d 3", "transitioner -d 3", "sample_trivial_validator --app sweep"]


def table_definitions():
    def by_table(name):
        rows = csv.DictReader((HERE / name).read_text().splitlines(), delimiter="\t")
        return {table: list(group) for table, group in groupby(rows, key=lambda row: row["table"])}

    indexes = by_table("boinc_indexes.tsv")
    for table, columns in by_table("boinc_columns.tsv").items():
        parts = [
            f"`{c['column']}` {c['type']} {'NOT NULL' if c['nullable'] == 'NO' else 'NULL'} "
            + ("" if c["default"] == "\\N" else f"DEFAULT {c['default']} ")
            + c["extra"]
            for c in columns
        ]
        for index in indexes[table]:
            kind = f"{'UNIQUE ' if index['unique'] == '1' else ''}KEY `{index['index']}`"
            parts.append(
                f"{'PRIMARY KEY' if index['index'] == 'PRIMARY' else kind} ({index['columns']})"
            )
        yield f"CREATE TABLE {table} ({', '.join(parts)}) CHARSET utf8mb4"


class FakeProject:
    def __init__(self, directory, server):
        self.directory, self.server = directory, server
        self.database = server.new_database()
        self.connect()
        self.faker = Faker()
        self.faker.seed_instance(1)
        for statement in table_definitions():
            self.sql(statement)
        self.insert("app", [{"name": "sweep"}, {"name": "other"}])
        self.insert("app_version", [{"appid": 1, "version_num": 100}])
        self.insert("host", [self.fake_host() for _ in range(5)])
        for folder in ("bin", "templates", "download", "upload"):
            (directory / folder).mkdir(parents=True)
        (directory / "templates/sweep_out").write_text(OUTPUT_TEMPLATE)
        program = directory / "bin/create_work"
        program.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{create_work.__file__}" "$@"\n')
        program.chmod(0o755)
        self.configure()

    def connect(self):
        if hasattr(self, "connection"):
            self.connection.close()
        self.connection = self.server.connect(self.database)
        self.sql("SET sql_mode = ''")  # columns that we leave out become zero

    def fake_host(self):
        return {
            "domain_name": self.faker.hostname(),
            "last_ip_addr": self.faker.ipv4_private(),
            "p_fpops": HOST_SPEED,
        }

    def configure(self, daemons=DAEMONS, **changes):
        settings = {
            "db_name": self.database,
            "db_user": "root",
            "db_passwd": "",
            "db_host": f"127.0.0.1:{self.server.port}",
            "download_dir": self.directory / "download",
            "upload_dir": self.directory / "upload",
            "uldl_dir_fanout": 1024,
            "debug_send": 1,
            "sched_debug_level": 3,
        } | changes
        config = "".join(f"<{key}>{value}</{key}>\n" for key, value in settings.items())
        entries = "".join(f"<daemon><cmd>{command}</cmd></daemon>\n" for command in daemons)
        text = f"<boinc><config>{config}</config><daemons>{entries}</daemons></boinc>"
        (self.directory / "config.xml").write_text(text)

    def use_real_create_work(self, program):
        self.configure(download_url="http://127.0.0.1/download")
        (self.directory / "cgi-bin").mkdir()  # how it knows a project
        shutil.copy(program, self.directory / "bin/create_work")

    def misbehave(self, **faults):
        (self.directory / "create_work.json").write_text(json.dumps(faults))

    def sql(self, query, *values):
        with self.connection.cursor(pymysql.cursors.DictCursor) as cursor:
            cursor.execute(query, values or None)
            return list(cursor.fetchall())

    def insert(self, table, rows):
        if rows:
            query = (
                f"INSERT INTO {table} ({', '.join(rows[0])}) VALUES "
                f"({', '.join(['%s'] * len(rows[0]))})"
            )
            with self.connection.cursor() as cursor:
                cursor.executemany(query, [list(row.values()) for row in rows])

    def update(self, table, row_id, **values):
        settings = ", ".join(f"{column} = %s" for column in values)
        self.sql(f"UPDATE {table} SET {settings} WHERE id = %s", *values.values(), row_id)

    def add_history(self, count):
        """Other people's finished work, among which a query without an index would show."""
        names = [f"{self.faker.word()}_{i}" for i in range(count)]
        self.insert(
            "workunit",
            [{"name": n, "appid": 1 + i % 2, "assimilate_state": 2} for i, n in enumerate(names)],
        )
        self.sql(
            "INSERT INTO result (name, workunitid, appid, server_state) SELECT name, id, appid, "
            "5 FROM workunit"
        )
        self.insert("host", [self.fake_host() for _ in range(count // 10)])
        self.sql("ANALYZE TABLE workunit, result, host")

    def units(self, where="1"):
        return self.sql(f"SELECT * FROM workunit WHERE {where} ORDER BY id")

    def transition(self):
        """Gives new units their results, and passes cancelled ones to the assimilator."""
        self.sql(
            "UPDATE workunit SET assimilate_state = 1 WHERE error_mask AND NOT assimilate_state"
        )
        new = self.units("NOT assimilate_state AND id NOT IN (SELECT workunitid FROM result)")
        self.insert(
            "result", [self.new_result(u, n) for u in new for n in range(u["target_nresults"])]
        )

    def new_result(self, unit, number):
        # The real transitioner exits on either of these, at every start.
        assert len(unit["name"]) < 190
        template = (self.directory / unit["result_template_file"]).read_text()
        name = f"{unit['name']}_{number}"
        document = re.sub(r"<OUTFILE_(\d+)/>", rf"{name}_r{self.faker.random_int()}_\1", template)
        return {
            "name": name,
            "workunitid": unit["id"],
            "appid": unit["appid"],
            "server_state": 2,
            "xml_doc_in": document,
        }

    def send(self, unit):
        self.sql(
            "UPDATE result SET server_state = 4, sent_time = 1, hostid = 1 WHERE workunitid = %s",
            unit["id"],
        )

    def succeed(self, unit, output, stderr="", cpu_time=10.0, **more):
        """A host returns `output`, and the validator makes it canonical."""
        result = self.first_result(unit)
        if output is not None:
            name = re.search(rb"<name>(.*?)</name>", result["xml_doc_in"])[1].decode()
            path = create_work.hashed(self.directory / "upload", name)
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(output if isinstance(output, bytes) else output.encode())
        wrapped = f"<![CDATA[\n<stderr_txt>\n{stderr}\n</stderr_txt>\n]]>"
        self.finish(
            result, outcome=1, stderr_out=wrapped, cpu_time=cpu_time, elapsed_time=12, **more
        )
        self.update("workunit", unit["id"], canonical_resultid=result["id"], assimilate_state=1)

    def fail(self, unit, outcome=3, exit_status=0, error_mask=2):
        self.finish(self.first_result(unit), outcome=outcome, exit_status=exit_status)
        self.update("workunit", unit["id"], error_mask=error_mask, assimilate_state=1)

    def first_result(self, unit):
        query = "SELECT * FROM result WHERE workunitid = %s ORDER BY id"
        if not self.sql(query, unit["id"]):
            self.transition()
        return self.sql(query, unit["id"])[0]

    def finish(self, result, **values):
        self.update(
            "result", result["id"], **{"server_state": 5, "sent_time": 1, "hostid": 1} | values
        )

    def arguments(self, unit):
        """What a client passes to the program. As there, a reply that is not XML is an error."""
        text = self.document(unit).findtext(".//command_line") or ""
        return create_work.split(text.encode("latin-1").decode())

    def inputs(self, unit):
        return {
            ref.findtext("open_name"): create_work.hashed(
                self.directory / "download", ref.findtext("file_name")
            )
            for ref in self.document(unit).iter("file_ref")
        }

    def document(self, unit):
        return ElementTree.fromstring(b"<reply>" + unit["xml_doc"] + b"</reply>")
