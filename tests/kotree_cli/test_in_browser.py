import re
from pathlib import Path

import numpy as np
import pytest
from lxml import etree

from tests.support.browser import Tab
from tests.support.command import logged, started
from tests.support.reports import HOSTILE, PLANE, empty, imported, plane, report

MIXED = f"""
@parameter x real [0 1]
@parameter rate real [0.001 10] log
@parameter kind choice ["{HOSTILE}" __proto__ constructor]
@metric image
@goal image
"""
CELLS = "#figure-cells .mark-rect.role-mark path"


def mixed(count, seed=0):
    rng = np.random.default_rng(seed)
    x, rate = rng.random(count), 10 ** rng.uniform(-3, 1, count)
    kind = rng.choice([HOSTILE, "__proto__", "constructor"], count)
    goal = 3 * x + np.log10(rate) / 2
    imported(MIXED, name=HOSTILE, x=x, rate=rate, kind=kind, image=goal, cpu_time=60 + 60 * x)


def opened(browser, width=1280):
    report()
    return Tab(browser, Path("report.html").absolute().as_uri(), width)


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
    assert tab.page.locator(".chart > div > svg").count() == tab.page.locator("figure").count() == 8
    assert axis_titles(tab) == ["x", "rate (log scale)"]
    assert np.corrcoef(drawn_cells(tab))[0, 1] < -0.7
    tab.choose("cells", colour="length")
    assert np.corrcoef(drawn_cells(tab))[0, 1] > 0.9
    tab.choose("cells", x="kind", y="x", colour="goal")
    assert axis_titles(tab) == ["kind", "x"]
    assert abs(np.corrcoef(drawn_cells(tab))[0, 1]) < 0.3
    labels = tab.texts("#figure-cells .role-axis-label text")
    assert labels[0].startswith(HOSTILE[:10])
    assert labels[1:3] == ["__proto__", "constructor"]
    tab.page.locator(CELLS).nth(3).hover()
    assert "results" in tab.page.inner_text("#vg-tooltip-element")
    for suffix in ("svg", "png"):
        with tab.page.expect_download() as download:
            tab.page.click(f"#figure-cells button[data-format={suffix}]")
        download.value.save_as(download.value.suggested_filename)
    assert "kind" in etree.parse("cells.svg").getroot().itertext()
    assert Path("cells.png").read_bytes().startswith(b"\x89PNG")
    assert (tab.texts("h1"), tab.texts("img"), tab.complaints) == ([HOSTILE], [], [])


@pytest.mark.parametrize(("parameters", "figures"), [(0, 0), (1, 3), (30, 33)])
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


def test_new_results_arrive_and_the_reader_keeps_the_pair_and_the_place(browser):
    mixed(200)
    with started("serve", "--port", 0) as server:
        logged("serving")
        tab = Tab(browser, re.search(r"http://127\.0\.0\.1:\d+/", Path("log").read_text())[0])
        imported(PLANE, name="newcomer", **plane(20))
        tab.page.wait_for_selector("a:text('newcomer')")
        tab.page.click("td a")
        tab.page.wait_for_selector(CELLS)
        drawn = tab.page.query_selector("main")
        # A refresh with nothing new must leave the page alone, and with it any selected text.
        for _ in range(2):
            tab.page.wait_for_event("response")
        assert drawn.evaluate("main => main.isConnected")
        tab.choose("cells", x="kind", y="rate")
        figure = tab.page.locator("#figure-cells").first
        figure.scroll_into_view_if_needed()
        place, cells = figure.bounding_box()["y"], tab.page.locator(CELLS).count()
        mixed(600, seed=1)
        tab.page.wait_for_selector("dd:text-is('800')")
        tab.settle()
        assert axis_titles(tab)[:2] == ["kind", "rate (log scale)"]
        assert tab.page.locator(CELLS).count() > cells
        assert tab.page.evaluate("scrollY") > 500
        assert figure.bounding_box()["y"] == pytest.approx(place, abs=2)
        assert tab.complaints == []
        server.terminate()
        assert server.wait() == 0
    tab.page.wait_for_selector("#live:has-text('the server does not answer')")
