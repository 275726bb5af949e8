import logging
import socket
import sqlite3
import threading
from contextlib import closing

import psycopg
import pytest
import sqlalchemy as sa

from generator.store.writer import StudyWriter
from kotree_cli.dashboard import cache
from kotree_cli.dashboard.cache import CachedPage
from kotree_cli.dashboard.server import SayOnce
from kotree_cli.dashboard.site import create_site
from kotree_cli.pages import Page
from specs import parse_spec
from tests.support.command import kotree
from tests.support.reports import HOSTILE, PLANE, Document, empty, imported, plane
from tests.support.servers import wait_until


@pytest.fixture(autouse=True)
def _without_haste(monkeypatch):
    """A request waits for its build, however busy the machine is."""
    monkeypatch.setattr(cache, "_WAIT_SECONDS", 120)


def client_of(db="kotree.db", *names):
    return create_site(db, names).test_client()


def test_the_index_leads_to_every_study_while_one_is_locked(db):
    imported(PLANE, db, HOSTILE, **plane(50))
    client = client_of(db)
    with StudyWriter.claim(db, parse_spec(PLANE), "busy"):
        index = Document(client.get("/").text)
        pages = [Document(client.get(f"/{href}").text) for href in index.texts("//td/a/@href")]
    found = {page.texts("//h1/text()")[0]: page.fact("Results") for page in pages}
    assert found == {HOSTILE: "50", "busy": "0"}
    assert index.row(HOSTILE)[:2] == ["Idle", "50"]


@pytest.mark.parametrize(
    ("host", "code"),
    [
        ("localhost:8642", 200),
        ("127.0.0.1", 200),
        ("[::1]:80", 200),
        ("Lab.example", 200),
        ("other.example", 400),
        ("localhost.other.example", 400),
        ("127.0.0.1.other.example", 400),
    ],
)
def test_it_answers_only_to_its_own_names(host, code):
    empty()
    response = client_of("kotree.db", "lab.example").get("/", headers={"Host": host})
    assert response.status_code == code
    policy = response.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def test_what_it_refuses_is_plain_text():
    empty()
    client = client_of()
    missing = client.get("/study", query_string={"name": HOSTILE})
    assert (missing.status_code, missing.mimetype) == (404, "text/plain")
    assert client.post("/").status_code == 405


def test_a_page_is_sent_again_only_when_the_study_has_changed(monkeypatch):
    monkeypatch.setattr(cache, "_LEAST_REST", 0)
    monkeypatch.setattr(cache, "_REST_PER_SECOND_WORKED", 0)
    imported(PLANE, **plane(50))
    client, url = client_of(), "/study?name=study&content"
    known = {"If-None-Match": client.get(url).headers["ETag"]}
    assert client.get(url, headers=known).status_code == 304
    imported(PLANE, **plane(30, seed=1))
    assert Document(client.get(url, headers=known).text).fact("Results") == "80"


def test_viewers_share_a_build_and_a_slow_one_earns_a_rest_that_a_kill_cuts_short():
    now, builds, standing = [0.0], [], ["Running"]

    def build(known):
        builds.append(known)
        now[0] += 2
        return Page("t", "", []), len(builds)

    cached = CachedPage(build, lambda: standing[0], lambda: now[0], lambda: now[0])
    viewers = [threading.Thread(target=cached.get) for _ in range(8)]
    for viewer in viewers:
        viewer.start()
    for viewer in viewers:
        viewer.join()
    versions = []
    for wait, standing[0] in [*zip((0, 1, 17, 1, 1), 5 * ["Running"], strict=True), (1, "Stopped")]:
        now[0] += wait
        versions.append(cached.get()[0].version)
    assert (versions, builds) == ([1, 2, 2, 3, 3, 4], [None, 1, 2, 3])


@pytest.mark.parametrize("address", ["/?", "/study?name=study&"])
def test_a_page_is_not_live_while_its_database_blocks(postgres, monkeypatch, address):
    db = postgres.url(postgres.new_database())
    empty(db=db)
    client = client_of(db)
    assert Document(client.get(address).text).texts("//*[@id='live']/text()") == ["Live"]
    with psycopg.connect(db) as blocker, monkeypatch.context() as patch:
        blocker.execute("LOCK TABLE studies")
        patch.setattr(cache, "_WAIT_SECONDS", 0)
        patch.setattr(cache, "_LATE_SECONDS", 0.1)
        wait_until(lambda: client.get(f"{address}content").headers["Kotree-Late"] == "yes")
        (status,) = Document(client.get(address).text).texts("//*[@id='live']/text()")
        assert status.startswith("Not live: the server is still waiting for the database")
    wait_until(lambda: client.get(f"{address}content").headers["Kotree-Late"] == "no")


def test_no_page_shows_the_password(postgres):
    url = sa.make_url(postgres.url(postgres.new_database())).set(password="hunter2")
    address = url.render_as_string(hide_password=False)
    empty(db=address)
    client = client_of(address)
    responses = [
        client.get("/"),
        client.get("/study?name=study"),
        client_of(f"{address}x").get("/"),
    ]
    assert [response.status_code for response in responses] == [200, 200, 503]
    assert "cannot use the database" in responses[-1].text
    assert not any("hunter2" in response.text for response in responses)


def test_an_older_database_is_not_migrated():
    empty()
    with closing(sqlite3.connect("kotree.db")) as database, database:
        database.execute("UPDATE kotree_version SET version_num = '0000'")
    finished = kotree("serve")
    assert finished.code == 2
    assert "written by an older kotree" in finished.err


def test_a_port_in_use_is_explained():
    empty()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        finished = kotree("serve", "--port", taken.getsockname()[1])
    assert finished.code == 2
    assert "Address already in use; choose others with --host and --port" in finished.err


def test_a_warning_that_every_build_repeats_is_logged_once(caplog, monkeypatch):
    monkeypatch.setattr(caplog.handler, "filters", [SayOnce()])
    for name, minutes in [("p1", "16"), ("p1", "1,017"), ("p2", "16")]:
        logging.getLogger("generator").warning("%s is stale, by %s minutes", name, minutes)
    assert caplog.messages == ["p1 is stale, by 16 minutes", "p2 is stale, by 16 minutes"]
