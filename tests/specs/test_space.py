import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from specs.space import Parameter, Space

EVEN = (np.arange(120_000)[:, None] + 0.5) / 120_000


def space_of(kind, low, high, log=False):
    return Space([Parameter("p", kind, low, high, log)])


def test_the_end_integers_get_a_full_bin():
    values, counts = np.unique(space_of("integer", 3, 6).from_unit(EVEN), return_counts=True)
    assert (values.tolist(), counts.tolist()) == ([3, 4, 5, 6], [30_000] * 4)


def test_log_integers_get_the_bins_of_their_scale():
    counts = np.unique(space_of("integer", 1, 8, log=True).from_unit(EVEN), return_counts=True)[1]
    edges = np.log(np.arange(0.5, 9))
    assert counts / len(EVEN) == pytest.approx(np.diff(edges) / np.ptp(edges), abs=1e-4)


def test_a_log_real_gives_each_decade_the_same_share():
    values = space_of("real", 1e-3, 1, log=True).from_unit(EVEN)
    assert np.histogram(values, [1e-3, 1e-2, 1e-1, 1])[0].tolist() == [40_000] * 3


@given(
    st.sampled_from(["real", "integer"]),
    st.integers(1, 10**6),
    st.integers(0, 10**9),
    st.booleans(),
)
def test_values_survive_the_round_trip_and_keep_their_bounds(kind, low, width, log):
    space = space_of(kind, low, low + width, log)
    values = space.from_unit(np.linspace(0, 1, 101)[:, None])
    assert space.contains(values).all()
    assert values[[0, -1], 0] == pytest.approx([low, low + width])
    unit = space.to_unit(values)
    assert ((unit >= 0) & (unit <= 1)).all()
    assert space.from_unit(unit) == pytest.approx(values, rel=1e-12 if kind == "real" else 0)


def test_values_beyond_the_range_land_beyond_the_cube():
    assert space_of("real", 10, 20).to_unit(np.array([[0.0], [40.0]])).tolist() == [[-1], [3]]


@given(st.integers(1, 70), st.integers(1, 7), st.booleans())
def test_a_box_holds_whole_integers_and_only_its_own(high, level, log):
    space = space_of("integer", 1, high, log)
    values = np.arange(1.0, high + 1)[:, None]
    cells = np.floor(space.to_unit(values) * 2**level)
    low, upper = space.fit_box(cells / 2**level, (cells + 1) / 2**level)
    for row, cell in enumerate(cells[:, 0]):
        own = values[cells[:, 0] == cell]
        assert (
            space.from_unit(np.array([low[row] + 1e-9, upper[row] - 1e-9])).tolist()
            == own[[0, -1]].tolist()
        )
