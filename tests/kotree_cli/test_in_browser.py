import os
import re
import signal
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
from lxml import etree
from werkzeug.serving import make_server

from generator.store.reader import StudyReader
from generator.store.schema import studies
from kotree_cli.dashboard import cache
from kotree_cli.dashboard.cache import CachedPage
from kotree_cli.dashboard.site import create_site
from kotree_cli.pages import Axis, Figure, Page, Section, Series, plot, write_page
from tests.support.browser import Tab
from tests.support.command import kotree_json, logged, started
from tests.support.fleets import run_on_hosts
from tests.support.reports import HOSTILE, PLANE, dots_per_inch, empty, imported, plane, report

MIXED = f"""
@parameter x real [0 1]
@parameter rate real [0.001 10] log
@parameter kind choice ["{HOSTILE}" __proto__ constructor]
@metric image
@goal image
"""
CELLS = "#figure-cells .mark-rect.role-mark path"


def mixed(count, seed=0, step=0):
    rng = np.random.default_rng(seed)
    x, rate = rng.random(count), 10 ** rng.uniform(-3, 1, count)
    kind = rng.choice([HOSTILE, "__proto__", "constructor"], count)
    goal = 3 * x + np.log10(rate) / 2 + step * (kind == "constructor")
    imported(MIXED, name=HOSTILE, x=x, rate=rate, kind=kind, image=goal, cpu_time=60 + 60 * x)


def opened(browser, width=1280, theme="light"):
    report()
    return Tab(browser, Path("report.html").absolute().as_uri(), width, theme)


@contextmanager
def served(browser):
    """A real server, and a tab on its front page."""
    with started("serve", "--port", 0) as server:
        logged("serving")
        tab = Tab(browser, re.search(r"http://127\.0\.0\.1:\d+/", Path("log").read_text())[0])
        yield server, tab
        tab.page.close()


@contextmanager
def served_from_here(browser, monkeypatch, db="kotree.db"):
    """Quicker: the server is a thread, and does not rest between builds."""
    monkeypatch.setattr(cache, "_LEAST_REST", 0)
    monkeypatch.setattr(cache, "_REST_PER_SECOND_WORKED", 0)
    with make_server("127.0.0.1", 0, create_site(db), threaded=True) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            tab = Tab(browser, f"http://127.0.0.1:{server.port}/")
            with closing(tab.page):
                yield tab
        finally:
            server.shutdown()


def contrast(*colours):
    """As WCAG defines it, between two that are written as rgb(r, g, b)."""
    shares = np.array([re.findall(r"\d+", colour)[:3] for colour in colours], dtype=float) / 255
    linear = np.where(shares <= 0.04045, shares / 12.92, ((shares + 0.055) / 1.055) ** 2.4)
    dark, light = sorted(linear @ [0.2126, 0.7152, 0.0722] + 0.05)
    return light / dark


def axis_titles(tab):
    return tab.texts("#figure-cells .role-axis-title text")


def drawn_cells(tab):
    """Each one's left edge, and how bright it is."""
    found = tab.page.eval_on_selector_all(
        CELLS, "all => all.map(cell => [cell.getBBox().x, cell.getAttribute('fill')])"
    )
    return np.array([(x, int(re.findall(r"\d+", fill)[1])) for x, fill in found]).T


def test_the_reader_picks_the_pair_and_the_colour_and_saves_the_figure(browser):
    mixed(500)
    tab = opened(browser)
    assert tab.page.locator(".chart > div > svg").count() == tab.page.locator("figure").count() == 9
    assert axis_titles(tab) == ["x", "rate (log scale)"]
    assert np.corrcoef(drawn_cells(tab))[0, 1] < -0.7
    tab.choose("cells", colour="length")
    assert np.corrcoef(drawn_cells(tab))[0, 1] > 0.9
    tab.choose("cells", x="kind", y="x", colour="goal")
    assert axis_titles(tab) == ["kind", "x"]
    assert abs(np.corrcoef(drawn_cells(tab))[0, 1]) < 0.3
    labels = tab.texts("#figure-cells .role-axis-label text")
    assert labels[0].startswith("</script>…")
    assert labels[1:3] == ["__proto__", "constructor"]
    tab.page.locator(CELLS).nth(3).hover()
    assert "results" in tab.page.inner_text("#vg-tooltip-element")
    assert "kind" in etree.parse(tab.save("cells", "svg")).getroot().itertext()
    assert dots_per_inch(tab.save("cells", "png")) == [(300, 300)]
    tab.choose("cells", y="kind")
    assert axis_titles(tab) == ["x", "kind"]
    assert (tab.texts("h1"), tab.texts("img"), tab.complaints) == ([HOSTILE], [], [])


@pytest.mark.parametrize(("parameters", "figures"), [(0, 0), (1, 3), (30, 34)])
def test_studies_of_every_size_fit_a_phone(browser, parameters, figures):
    columns = {f"x{i}": np.random.default_rng(i).random(150) for i in range(parameters)}
    if columns:
        spec = "".join(f"@parameter {name} real [0 1]\n" for name in columns)
        imported(spec + "@metric m\n@goal m", **columns, m=columns["x0"])
    else:
        empty()
    tab = opened(browser, width=360)
    assert tab.page.locator(".chart > div > svg").count() == figures
    assert tab.page.evaluate("document.documentElement.scrollWidth") <= 360
    assert tab.complaints == []


def test_long_names_stay_distinct_on_a_dark_phone_and_saved_figures_stay_light(browser):
    names = [f"coupling_constant_of_the_{layer}_layer_in_reduced_units" for layer in ("in", "out")]
    choices = [f"incomplete_cholesky_with_fill_{fill}_and_reverse_ordering" for fill in range(3)]
    goal = "fraction_of_events_that_were_reconstructed_correctly"
    spec = "".join(f"@parameter {name} real [0 1]\n" for name in names)
    spec += f"@parameter kind choice [{' '.join(choices)}]\n@metric {goal}\n@goal maximize {goal}"
    x, y, kind = np.random.default_rng(0).random((3, 150))
    columns = {names[0]: x, names[1]: y, goal: 2 * x + y + 9 * (kind > 0.5)}
    imported(spec, **columns, kind=np.array(choices)[(3 * kind).astype(int)])
    tab = opened(browser, width=360, theme="dark")
    tab.choose("cells", x="kind")
    for figure, count in (("importance", 3), ("cells", 3), ("effect-kind", 3)):
        labels = tab.texts(f"#figure-{figure} .role-axis-label text")
        assert len({label for label in labels if re.search("[a-z]", label)}) == count, labels
    assert len(set(tab.texts("#figure-cells select[name=x] option"))) == 3
    for title in ("#figure-progress-per-job .role-axis-title", "#figure-cells .role-legend-title"):
        assert f"{goal}(higher is better)" in tab.texts(f"{title} text")
    cut_off = tab.page.eval_on_selector_all(
        ".chart text:not([opacity='0']), td, select",
        """all => all.filter(each => {
            const box = each.getBoundingClientRect();
            const frame = each.closest(".chart, section").getBoundingClientRect();
            return box.width && (box.left < frame.left - 1 || box.right > frame.right + 1);
        }).map(each => each.textContent)""",
    )
    assert cut_off == []

    def looks(selector, paint):
        script = f"all => all.map(each => getComputedStyle(each).{paint})"
        return set(tab.page.eval_on_selector_all(selector, script))

    (paper,) = looks("section", "backgroundColor")
    assert contrast(paper, "rgb(0, 0, 0)") < 2
    assert looks(".chart svg", "backgroundColor") == {"rgba(0, 0, 0, 0)"}
    inks = looks(".chart text", "fill") | looks("p, a, td, th, dt, dd, select, button", "color")
    assert min(contrast(paper, ink) for ink in inks) > 4.5
    strokes = looks(".mark-line path, .role-mark line", "stroke")
    assert min(contrast(paper, stroke) for stroke in strokes) > 3
    image = etree.parse(tab.save("importance", "svg"))
    assert image.xpath("/*/*[1]/@fill") == ["white"]
    assert set(image.xpath("//*[local-name()='text']/@fill")) == {"#1c2430", "#525c6b"}
    assert tab.complaints == []


def test_an_axis_and_a_tooltip_tell_close_values_apart(browser):
    goals = [0.5, 0.9999712, 0.9999719]
    line = plot([Series("", [0, 1, 2], goals)], Axis("x"), Axis("y"))
    close = plot([Series("", [0, 1], [1e7 + 1e-4, 1e7 + 9e-4])], Axis("x"), Axis("y"))
    figures = [Figure("line", "", line), Figure("close", "", close)]
    write_page(Page("", "", [Section("", figures)]), Path("page.html"))
    tab, tips = Tab(browser, Path("page.html").absolute().as_uri()), []
    for point in tab.page.locator("#figure-line .mark-symbol path").all():
        point.hover()
        tips.append(float(tab.texts("#vg-tooltip-element .value")[0]))
    assert tips == goals
    ticks = [tick for tick in tab.texts("#figure-close .role-axis-label text") if "e+7" in tick]
    assert len(set(ticks)) == len(ticks) > 2


def test_an_axis_has_no_label_for_a_value_that_its_parameter_cannot_take(browser):
    spec = "@parameter n integer [1 2]\n@parameter fast flag --fast\n@metric m\n@goal m"
    n, fast = np.random.default_rng(0).integers(2, size=(2, 60))
    imported(spec, n=n + 1, fast=fast, m=2 * n + fast)
    tab = opened(browser)
    for name, expected in (("n", ["1", "2"]), ("fast", ["off", "on"])):
        across = tab.page.locator(f"#figure-effect-{name} .role-axis-label").first
        assert list(filter(None, across.locator("text").all_text_contents())) == expected


def test_new_results_arrive_and_the_reader_keeps_the_pair_the_place_and_the_selection(browser):
    mixed(200)
    with served(browser) as (server, tab):
        page = tab.page
        page.focus("td a")
        imported(PLANE, name="0", **plane(20))
        page.wait_for_selector("a:text-is('0')")
        assert page.evaluate("document.activeElement.textContent") == HOSTILE
        page.keyboard.press("Enter")
        page.wait_for_selector(CELLS)
        tab.choose("cells", y="kind")
        figure = page.locator("#figure-cells")
        figure.scroll_into_view_if_needed()
        page.focus("#figure-cells button")
        page.evaluate("getSelection().selectAllChildren(document.querySelectorAll('dd')[2])")
        place, cells = figure.bounding_box()["y"], page.locator(CELLS).count()
        # The kind comes to matter most, and so to be the page's own choice for across.
        mixed(600, seed=1, step=30)
        page.wait_for_selector("#live:text-is('Live, but for the selected text')")
        assert page.evaluate("getSelection().toString()") == "200"
        assert page.evaluate("document.activeElement.textContent") == "SVG"
        assert tab.texts("#figure-cells select[name=x] option[selected]") == ["kind"]
        assert axis_titles(tab) == ["x", "kind"]
        assert page.locator(CELLS).count() > cells
        assert page.evaluate("scrollY") > 500
        assert figure.bounding_box()["y"] == pytest.approx(place, abs=2)
        page.evaluate("getSelection().selectAllChildren(document.querySelector('h1'))")
        tab.wait_for_fact("Results", 800)
        assert page.evaluate("getSelection().toString()") == HOSTILE
        assert tab.complaints == []

        server.send_signal(signal.SIGSTOP)
        warning = page.wait_for_selector("#live:text-is('Not live: the server does not answer')")
        assert 0 <= warning.bounding_box()["y"] < 50 < page.evaluate("scrollY")
        server.send_signal(signal.SIGCONT)
        page.wait_for_selector("#live:text-is('Live')")
        server.terminate()
        assert server.wait() == 0
        page.wait_for_selector("#live:has-text('the server does not answer')")


def test_a_page_warns_for_as_long_as_the_server_calls_it_late(browser, monkeypatch):
    empty()
    is_late, get = threading.Event(), CachedPage.get
    monkeypatch.setattr(CachedPage, "get", lambda cached: (get(cached)[0], is_late.is_set()))
    with served_from_here(browser, monkeypatch) as tab:
        # Without its routes the tab has a cache, and unchanged content comes as a 304.
        tab.page.unroute_all()
        for _ in range(2):
            is_late.set()
            tab.page.wait_for_selector("#live:has-text('still waiting for the database')")
            is_late.clear()
            tab.page.wait_for_selector("#live:text-is('Live')")


def test_a_page_follows_a_daemon_that_runs_hangs_and_is_killed(
    browser, monkeypatch, project, daemon, db
):
    with started(*daemon, "--db", db) as process:
        logged("20 submitted")
        with served_from_here(browser, monkeypatch, db) as tab:
            tab.page.click("td a")
            tab.wait_for_fact("Status", "Running")
            run_on_hosts(project)
            tab.wait_for_fact("Results", 20)
            with StudyReader.open(db) as stored, stored.database.transaction(write=True) as writing:
                # Written first, since the daemon might be frozen with this row locked.
                writing.execute(studies.update().values(heartbeat_due=time.time() - 570))
                process.send_signal(signal.SIGSTOP)
                os.waitpid(process.pid, os.WUNTRACED)
            tab.wait_for_fact("Status", "Needs a person")
            assert "is not running, or is stuck: it is 1" in tab.texts(".notice")[0]
            process.kill()
            tab.wait_for_fact("Status", "Stopped")
            last = time.gmtime(kotree_json("status", "--db", db)["last_outcome"])
            when = time.strftime("%Y-%m-%d %H:%M:%S UTC", last)
            assert f"Last result: {when}." in tab.texts(".lead")[-1]
            tab.page.click("text=All studies")
            tab.page.wait_for_selector("td")
            _, status, count, *_, shown = tab.texts("td")
            assert re.fullmatch(r"StoppedIt needs a person: .* minutes overdue\.\s*", status)
            assert (count, shown, tab.complaints) == ("20", when, [])


def test_a_point_of_the_front_shows_its_settings_as_text(browser):
    kinds = [HOSTILE, "__proto__", "constructor"]
    spec = f"{MIXED}@metric cost\n@goal cost"
    imported(spec, x=[0.25, 0.5, 1], rate=[1, 2, 3], kind=kinds, image=[1, 2, 9], cost=[9, 2, 1])
    tab = opened(browser)
    tab.page.locator("#figure-front .mark-symbol.role-mark").nth(1).locator("path").first.hover()
    assert f"x = 0.25, rate = 1, kind = {HOSTILE}" in tab.page.inner_text("#vg-tooltip-element")
    assert tab.complaints == []
