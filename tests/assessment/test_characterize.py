from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from assessment.characterize import characterize
from kotree_cli.text import without_nan
from specs import InputError
from specs.tables import parse_table

MONDAY, HOUR = 1_704_067_200, 3600


def summary_of(frame, **options):
    return characterize(parse_table(pd.DataFrame(frame).to_csv(index=False), "t.csv"), **options)


def four_weeks():
    """A swing of 20 W that tops at 15:00, and 10 W less at weekends."""
    hours = np.arange(28 * 24)
    noise = np.random.default_rng(1).normal(size=(2, len(hours)))
    power = 100 + 20 * np.cos(2 * np.pi * (hours - 15) / 24) - 10 * (hours // 24 % 7 >= 5)
    columns = {"power_w": power + 0.3 * noise[0], "fan": np.exp(power / 10), "noise": noise[1]}
    return pd.DataFrame({"time": MONDAY + HOUR * hours, **columns, "cores": 8})


def test_cycles_are_found_across_gaps_in_either_order():
    frame = four_weeks().drop([*range(200, 248), 400])
    summary = summary_of(frame)
    assert without_nan(asdict(summary_of(frame[::-1]).targets["power_w"].spectrum)) == asdict(
        summary.targets["power_w"].spectrum
    )
    power, clock = summary.targets["power_w"], summary.clock
    assert (clock.step, clock.gaps, clock.seconds_in_gaps) == (HOUR, 2, 49 * HOUR)
    day, week = power.spectrum.periods[:2]
    assert (day.seconds / HOUR, day.amplitude) == pytest.approx((24, 20), rel=0.02)
    assert day.contrast > 5
    assert week.seconds / HOUR == pytest.approx(168, rel=0.05)
    assert max(power.daily, key=lambda slot: slot.mean).label == "15:00"
    assert [slot.label for slot in power.weekly if slot.mean < 95] == ["Sat", "Sun"]


def test_autocorrelation_counts_only_pairs_outside_gaps():
    frame = four_weeks().drop(range(100, 131))
    series = frame.set_index("time")["power_w"].reindex(four_weeks()["time"])
    found = summary_of(frame).targets["power_w"].autocorrelation
    for name, lag in {"hour": 1, "day": 24, "week": 168}.items():
        assert found.at[name] == pytest.approx(series.autocorr(lag), abs=0.005)


def test_a_first_row_off_the_hour_shifts_neither_profile_nor_peaks():
    frame = four_weeks()
    frame.loc[0, "time"] += 37 * 60
    power = summary_of(frame).targets["power_w"]
    assert max(power.daily, key=lambda slot: slot.mean).label == "15:00"
    assert power.peaks.highest[0].time == frame["time"][frame["power_w"].idxmax()]


def test_a_zone_shifts_the_hours():
    daily = summary_of(four_weeks(), zone="Asia/Tokyo").targets["power_w"].daily
    assert max(daily, key=lambda slot: slot.mean).label == "00:00"


def test_dates_that_may_be_local_already_get_a_note():
    frame = four_weeks()
    dated = frame.assign(time=pd.to_datetime(frame["time"], unit="s"))
    notes = [" ".join(summary_of(f, zone="Asia/Tokyo").notes) for f in (frame, dated)]
    assert ["give no --zone" in text for text in notes] == [False, True]


def test_distributions_and_correlations_agree_with_scipy():
    frame = four_weeks()
    frame.loc[::7, "fan"] = np.nan
    summary = summary_of(frame, targets=["Power W", "noise"])
    fan, both = summary.distributions["fan"], frame.dropna()
    assert (fan.missing, fan.median, fan.std) == pytest.approx(
        (96, both["fan"].median(), both["fan"].std())
    )
    closest = summary.targets["power_w"].correlates[0]
    assert closest.pearson == pytest.approx(stats.pearsonr(both["power_w"], both["fan"])[0])
    assert closest.spearman == pytest.approx(stats.spearmanr(both["power_w"], both["fan"])[0])
    unrelated = summary.targets["power_w"].correlates[-1]
    expected = stats.pearsonr(frame["power_w"], frame["noise"]).pvalue
    assert unrelated.pearson_p == pytest.approx(expected, abs=0.05)
    assert summary.correlations.columns == ["power_w", "fan", "noise"]
    assert "cores" in summary.notes[-1]


@pytest.mark.parametrize("missing", ["", "NA"], ids=["empty", "NA"])
def test_a_sensor_that_is_seldom_read_is_still_described(missing):
    fan = [row if row % 3 == 1 else missing for row in range(672)]
    assert summary_of(four_weeks().assign(fan=fan)).distributions["fan"].count == 224


def test_two_unrelated_drifts_are_not_significant():
    walks = np.random.default_rng(1).normal(size=(2, 2000)).cumsum(axis=1)
    summary = summary_of({"time": np.arange(2000), "a": walks[0], "b": walks[1]})
    assert stats.pearsonr(*walks).pvalue < 0.001
    assert summary.targets["a"].correlates[0].pearson_p > 0.05


@pytest.mark.parametrize("delay", [0, 7])
def test_nodes_are_told_apart_and_averaged_in_time(delay):
    one = four_weeks().assign(node=1)
    other = one.assign(node=2, power_w=one["power_w"] + 50, time=one["time"] + delay)
    summary = summary_of(pd.concat([one, other]), by=["node"])
    means = [group["power_w"].mean for group in summary.groups["node"].values()]
    assert means[1] - means[0] == pytest.approx(50)
    assert (summary.clock.step, summary.clock.gaps) == (HOUR, 0)
    assert summary.targets["power_w"].outline.mean == pytest.approx(list(one["power_w"] + 25))
    assert "node" not in summary.distributions


def test_a_peak_with_a_dented_top_counts_once():
    power = np.full(300, 10.0)
    power[50:55], power[200] = [40, 40, 39, 40, 40], 70
    peaks = summary_of({"time": 60 * np.arange(300), "power": power}).targets["power"].peaks
    assert [(p.time, p.value, round(p.seconds)) for p in peaks.highest] == [
        (12000, 70, 60),
        (3000, 40, 300),
    ]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: f, {"targets": ["powr_w"]}, "did you mean 'power_w'"),
        (lambda f: f, {"by": ["rack"]}, "no column 'rack'"),
        (lambda f: f, {"zone": "Mars"}, "no time zone"),
        (lambda f: f, {"units": {"fans": "rpm"}}, "did you mean 'fan'"),
        (lambda f: f.assign(time=f.index), {"zone": "UTC"}, "needs dates"),
        (lambda f: f.assign(time=[0, *f["time"][1:]]), {}, "line 2, column time"),
        (lambda f: f.assign(fan=[*f["fan"][1:], "off"]), {}, "line 673, column fan"),
        (lambda f: f.assign(fan=np.inf)[["time", "fan"]], {"targets": ["fan"]}, "too large"),
        (lambda f: f[["time"]].assign(node="a"), {}, "no column of numbers"),
    ],
)
def test_bad_input_is_named(change, options, message):
    with pytest.raises(InputError, match=message):
        summary_of(change(four_weeks()), **options)
