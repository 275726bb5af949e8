from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from assessment.forecast import load_model
from assessment.forecast.model_file import read_model_file, write_model_file
from assessment.forecast.models import TooLittleTelemetryError
from assessment.forecast.series.blending import best_shares
from assessment.forecast.series.intervals import margins
from assessment.forecast.series.scores import score_on_test
from assessment.forecast.series.task import labelled_ends, labels_at, windows_at
from assessment.forecast.series.training import train
from specs import InputError
from tests.support.telemetry import START, cluster, table_of


def fit(columns, **options):
    usual = {"kind": "power", "target": "power_w", "features": ["load"], "method": "ridge"}
    return train(table_of(**columns), **usual | options)


def rows(columns, chosen):
    return {name: values[chosen] for name, values in columns.items()}


def changed_from(columns, row):
    later = np.arange(len(columns["time"])) >= row
    return columns | {name: columns[name] + 500 * later for name in ("load", "power_w")}


def saved(model):
    model.save("m")
    return read_model_file(Path("m"))


@pytest.fixture(scope="module")
def ridge():
    return fit(cluster()).model


@pytest.mark.parametrize("estimate", [False, True])
def test_test_rows_change_nothing_in_any_model(estimate):
    options = {"method": None, "estimate": estimate, "epochs": 2, "window": 4}
    before = fit(cluster(200), **options)
    after = fit(changed_from(cluster(200), 160), **options)
    assert {"linear", "ridge", "lstm", "transformer", "ensemble"} <= set(before.models)
    assert before.model.card == after.model.card
    for method in before.models:
        np.testing.assert_equal(saved(before.models[method]), saved(after.models[method]))


def test_the_scaler_sees_only_the_rows_to_fit():
    columns = cluster()
    scaler = fit(changed_from(columns, 384)).model.predictor.scaler
    np.testing.assert_allclose(scaler.centre[0], columns["power_w"][:384].mean())
    np.testing.assert_allclose(scaler.spread[1], columns["load"][:384].std())


@pytest.mark.parametrize(
    ("estimate", "lead", "method"), [(False, 4, "ridge"), (False, 4, "blend"), (True, 0, "ridge")]
)
def test_later_rows_change_no_earlier_forecast_or_interval(estimate, lead, method):
    columns = cluster()
    columns["load"][549] = np.nan  # filling it in must not reach for row 550
    model = fit(columns, estimate=estimate, method=method, epochs=1).model
    before, after = (
        score_on_test(model, model.read(table_of(**c)))
        for c in (columns, changed_from(columns, 550))
    )
    earlier = before.times < START + 30 * (550 + lead)
    for name in ("predicted", "low", "high"):
        same = getattr(before, name) == getattr(after, name)
        assert same[earlier].all()
        assert not same[earlier.sum()]


def test_windows_span_no_gap_and_labels_stay_in_their_part():
    count = np.delete(np.arange(600.0), [100, 107, 108, 300])
    power = np.where(count == 200, np.nan, count)
    trained = fit({"time": START + 30 * count, "load": count, "power_w": power}, window=5)
    series, task = trained.series, trained.model.task
    ends = labelled_ends(series, task, 50, 400)
    labels = labels_at(series, task, ends)
    spans = np.hstack([windows_at(series.inputs, ends, 5)[:, :, 1], labels])
    assert (np.diff(spans) == 1).all()
    assert (labels.min(), labels.max()) == (count[50], count[399])
    assert {95, 113, 195, 200} <= set(count[ends])


def test_an_estimate_needs_no_meter_and_never_reads_it():
    columns = cluster()
    model = fit(columns, estimate=True).model
    metered = model.outlook(table_of(**columns))
    unmetered = model.outlook(table_of(time=columns["time"], load=columns["load"]))
    assert model.card.inputs == ["load"]
    assert metered.times.tolist() == [columns["time"][-1]]
    assert metered.mean == unmetered.mean == pytest.approx(columns["power_w"][-1], abs=4)


def test_baselines_equal_their_definitions():
    columns = cluster()
    trained = fit(columns)
    power, load = columns["power_w"], columns["load"]
    tests = {m: score_on_test(model, trained.series) for m, model in trained.models.items()}
    np.testing.assert_array_equal(tests["ridge"].actual, power[483:])
    np.testing.assert_allclose(tests["persistence"].predicted, power[479:-4])
    present = np.column_stack([power, load, np.ones(600)])
    weights = np.linalg.lstsq(present[15:476], power[19:480])[0]
    np.testing.assert_allclose(tests["linear"].predicted, present[479:-4] @ weights, rtol=1e-6)
    assert tests["ridge"].score.rmse < 7 < tests["linear"].score.rmse


def test_the_networks_learn_a_curve_that_ridge_cannot_and_survive_a_file():
    columns = cluster(2000)
    columns["power_w"] = (100 + 0.1 * (columns["load"] - 50) ** 2).round(2)
    trained = fit(columns, estimate=True, method=None, window=2, epochs=8)
    errors = {m: score_on_test(x, trained.series).score.rmse for m, x in trained.models.items()}
    assert max(errors["lstm"], errors["transformer"]) < 0.7 * errors["ridge"]
    assert errors[trained.model.card.method] < 0.7 * errors["ridge"]
    table = table_of(**rows(columns, slice(50)))
    for model in (trained.models["ensemble"], trained.model):
        model.save("m")
        np.testing.assert_array_equal(load_model(Path("m")).outlook(table), model.outlook(table))


def test_a_blend_stops_trusting_what_it_learned_once_that_fails():
    """The power swings about 200 W in training, and then stays at 120 W."""
    noise = np.random.default_rng(0).normal(size=1000)
    power = np.where(np.arange(1000) < 800, 200 + 10 * noise, 120 + 0.1 * noise).round(2)
    columns = {"time": START + 30 * np.arange(1000), "power_w": power}
    trained = fit(columns, features=[], method=None, window=4, epochs=1)
    assert trained.model.card.validation["rmse"] < 11
    trained.model.save("m")
    early, late = (table_of(**rows(columns, slice(end))) for end in (800, 1000))
    assert load_model("m").outlook(early).mean == pytest.approx([200] * 4, abs=4)
    assert load_model("m").outlook(late).mean.mean() == pytest.approx(120, abs=10)
    assert trained.models["ridge"].outlook(late).mean.min() > 170


def test_shares_go_to_methods_whose_errors_cancel_and_none_to_a_worse_copy():
    first, second = np.random.default_rng(0).normal(size=(2, 20_000, 1))
    shares = best_shares(np.array([first, 2 * second, 3 * first]))
    assert shares == pytest.approx([0.8, 0.2, 0], abs=0.01)


def test_training_on_noise_stops_early():
    columns = cluster() | {"power_w": np.random.default_rng(0).normal(100, 5, 600)}
    epochs = []
    fit(columns, method="lstm", progress=lambda network, share: epochs.append(60 * share))
    assert 8 <= max(epochs) < 60


def test_the_time_of_day_foretells_a_daily_switch():
    hours = np.arange(24 * 30)
    power = (
        100 + 50 * np.sin(hours * np.pi / 12) + np.random.default_rng(0).normal(0, 1, len(hours))
    )
    columns = {"time": START + 3600 * hours, "power_w": power}
    plain, daily = (fit(columns, features=[], window=1, daily=flag).model for flag in (False, True))
    assert daily.card.validation["rmse"] < 1.5 < 20 < plain.card.validation["rmse"]


@pytest.mark.parametrize("later_size", [0.1, 1, 10])
def test_intervals_cover_nine_in_ten_when_the_noise_changes(later_size):
    errors = np.random.default_rng(1).normal(0, np.repeat([1, later_size], 500))[:, None]
    widths = margins(np.array([1.64]), errors, np.arange(1000), np.array([4]))
    assert 0.87 <= np.mean(np.abs(errors) <= widths) <= 0.93
    assert 1 < np.median(widths[700:]) / later_size < 3


def test_an_outlook_is_what_the_test_scored(ridge):
    columns = cluster()
    outlook = ridge.outlook(table_of(**rows(columns, slice(464, 596))))
    tested = score_on_test(ridge, ridge.read(table_of(**columns)))
    assert outlook.times.tolist() == columns["time"][-4:].tolist()
    expected = [tested.predicted[-1], tested.low[-1], tested.high[-1]]
    assert [values[-1] for values in outlook[1:]] == pytest.approx(expected)


def test_an_outlook_keeps_the_tables_clock(ridge):
    columns = rows(cluster(), slice(16)) | {"time": 30_000 * np.arange(16)}
    assert ridge.outlook(table_of(**columns)).times.tolist() == [480, 510, 540, 570]


@pytest.mark.parametrize("kept", [[], [0], range(15), [*range(40), *range(41, 56)]])
def test_an_outlook_needs_a_whole_window(ridge, kept):
    with pytest.raises(TooLittleTelemetryError, match="16 rows, 30 seconds apart"):
        ridge.outlook(table_of(**rows(cluster(), list(kept))))


def test_an_outlook_bridges_two_missing_cells_but_not_three(ridge):
    columns = cluster(40)
    columns["load"][-2:] = np.nan
    assert np.isfinite(ridge.outlook(table_of(**columns))).all()
    columns["load"][-3] = np.nan
    with pytest.raises(TooLittleTelemetryError):
        ridge.outlook(table_of(**columns))


def test_an_outlook_refuses_other_telemetry(ridge):
    columns = cluster(40)
    for step in (10, 15, 20, 45, 3600):
        with pytest.raises(InputError, match=f"a row every {step} seconds"):
            ridge.outlook(table_of(**columns | {"time": step * np.arange(40)}))
    with pytest.raises(InputError, match="no column 'load'") as raised:
        ridge.outlook(table_of(time=[1], power_w=[1]))
    assert not isinstance(raised.value, TooLittleTelemetryError)


@pytest.mark.parametrize(
    "waits", [[10] * 180 + [30] * 20, [23, 30, 37, 31] * 50], ids=["changed", "jitter"]
)
def test_an_outlook_takes_a_changed_rate_and_jitter(ridge, waits):
    columns = cluster(200) | {"time": START + np.cumsum(waits)}
    assert np.isfinite(ridge.outlook(table_of(**columns))).all()


def test_a_table_of_several_machines_needs_one_chosen():
    one, other = cluster(), cluster(seed=1)
    both = {name: [*one[name], *other[name]] for name in one} | {"node": "a" * 600 + "b" * 600}
    with pytest.raises(InputError, match=r"line 2, column time.*--where"):
        fit(both)
    with pytest.raises(InputError, match="several values of 'power_w'"):
        fit(one).model.outlook(table_of(**both))
    chosen = fit(both, where={"node": "b"}).model.outlook(table_of(**both))
    np.testing.assert_array_equal(chosen, fit(other).model.outlook(table_of(**other)))


def test_the_card_and_a_damaged_file(ridge):
    card, arrays = saved(ridge)
    assert (card.inputs, card.units) == (["power_w", "load"], {"power_w": "W"})
    assert 0 < card.validation["rmse"] < 8
    assert ridge.usual == pytest.approx(cluster()["power_w"][:480].mean())
    cards = [replace(card, method="x"), replace(card, units=None), replace(card, inputs=["a"])]
    for damaged in [(card, arrays | {"bias": np.zeros(3)}), *((c, arrays) for c in cards)]:
        write_model_file(Path("m"), *damaged)
        with pytest.raises(InputError, match="damaged"):
            load_model(Path("m"))


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"steps": 101}, "from 1 to 100"),
        ({}, {"window": 400}, "too short or has too many gaps"),
        ({}, {"method": "rigde"}, "did you mean 'ridge'"),
        ({}, {"features": ["lod"]}, "did you mean 'load'"),
        ({}, {"estimate": True, "features": []}, "needs --features"),
        ({}, {"estimate": True, "features": ["Power W"]}, "is the target"),
        ({"power_w": [5] * 600}, {}, "never changes"),
        ({"load": [""] * 600}, {}, "'load' is empty"),
        ({"load": [""] * 500 + [1] * 100}, {}, "'load' is missing in 384 of the 384 rows to fit"),
        ({"load": [1e200] * 600}, {}, "line 2, column load.*too large"),
    ],
)
def test_bad_input_is_explained(changes, options, message):
    with pytest.raises(InputError, match=message):
        fit(cluster() | changes, **options)
