import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from kotree_cli.pages import Figure, Page, Section, compact
from kotree_cli.pages.labels import shortened, with_wrapped_titles

WORDS = st.lists(st.sampled_from(["a", "b", "layer_", "of the ", "温度", "…"]), max_size=30)


@given(st.lists(WORDS.map("".join), max_size=20), WORDS.map("".join), st.integers(20, 50))
def test_names_that_differ_still_do_and_all_fit(middles, ends, letters):
    names = [ends + middle + ends for middle in middles]
    short = shortened(names, letters)
    assert len(set(short)) == len(set(names))
    for name, form in zip(names, short, strict=True):
        assert form == name if cell_len(name) <= letters else len(form) <= letters


def test_what_is_kept_of_a_name_is_where_it_differs():
    names = [f"incomplete_cholesky_with_fill_{fill}_and_reverse_ordering" for fill in (0, 12)]
    assert shortened([*names, "jacobi", "successive_over_relaxation"], 20) == [
        "…fill_0_and_reverse…",
        "…fill_12_and_revers…",
        "jacobi",
        "successiv…relaxation",
    ]


@pytest.mark.parametrize("height", [70, 160, 260])
def test_an_axis_of_any_height_says_which_way_is_better(height):
    chart = {"y": {"title": "mean(" + 30 * "wall_time + " + "1) (higher is better)"}}
    lines = with_wrapped_titles(chart, 200, height)["y"]["title"]
    assert (lines[0][:5], lines[-1]) == ("mean(", "(higher is better)")
    assert 6 * max(map(len, lines)) <= height + 40


def test_a_figures_file_keeps_its_name_whatever_its_rank():
    figures = [Figure(f"effect-{60 * 'x'}_{end}", "", {}) for end in ("low", "high")]
    named = [Page("", "", [Section("", order)]).figures() for order in (figures, figures[::-1])]
    assert named[0] == named[1]


def test_close_values_stay_apart_among_distant_ones():
    values = [0, 0.9999712, 0.9999719, 0.1 + 0.2, 0.3, 1 / 3, np.nan]
    assert compact(values) == [0, 0.9999712, 0.9999719, 0.3, 0.3, 0.33333, None]
