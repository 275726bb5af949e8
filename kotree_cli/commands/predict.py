"""`kotree predict`."""

import math
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from kotree_cli import flags, text

if TYPE_CHECKING:
    from generator import Prediction


def predict(
    values: Annotated[
        list[str],
        Argument(
            metavar="NAME=VALUE...",
            help="The setting: a value for each parameter that has no default.",
        ),
    ],
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.WhichStudy = None,
    json: flags.Json = False,
) -> None:
    """Predict a setting's metrics, run time and chance of failure."""
    from generator import given
    from generator.batches import parameter_matrix
    from generator.store.reader import StudyReader
    from generator.views.prediction import read_expectation

    with StudyReader.open(db, study) as stored:
        spec = stored.spec
        named = given.named_values(spec.space, [flags.named(values)])
        point = parameter_matrix(given.filled_in(spec, named), spec)
        prediction, expected, upper = read_expectation(stored, point[0])
    count, failure_rate = int(prediction.count[0]), float(prediction.failure_rate[0])
    forecasts = {name: float(value[0]) for name, value in prediction.forecasts.items()}
    if json:
        by_metric = {
            key: dict(zip(spec.metric_names, array.ravel().tolist(), strict=True))
            for key in ("mean", "std", "known", "explained")
            for array in [getattr(prediction, key)]
        }
        rest = {"count": count, "failure_rate": failure_rate, "forecasts": forecasts}
        text.print_json({**by_metric, **rest, "expected_flops": expected, "upper_flops": upper})
        return
    rows = [(name, _metric(prediction, column)) for column, name in enumerate(spec.metric_names)]
    rows += [(name, f"{text.number(value)}, by its forecast") for name, value in forecasts.items()]
    if not math.isnan(failure_rate):
        rows.append(("failure", f"about {failure_rate:.0%} of jobs"))
    usual, long = (text.duration(flops / spec.reference_speed) for flops in (expected, upper))
    rows.append(("length", f"{usual} on the reference core, seldom over {long}"))
    over_cases = ", as means over the cases" if spec.cases else ""
    print(f"Estimated from {text.counted(count, 'result')}{over_cases}:")
    print(text.aligned(rows))
    shares = zip(spec.metric_names, prediction.explained.tolist(), strict=True)
    if known := [f"{int(100 * share)}% for {name}" for name, share in shares if share >= 0]:
        print(f"Of the variation in results that it did not see, it predicts {', '.join(known)}.")


def _metric(prediction: "Prediction", column: int) -> str:
    mean, std = float(prediction.mean[0, column]), float(prediction.std[0, column])
    if math.isnan(mean):
        return "not known yet"
    if std == 0 and prediction.known[0, column]:
        return f"{mean:.12g}, and no noise has shown"
    estimate = f"{mean:.{text.digits_for(mean, (mean - std, mean + std))}g}"
    if std > 0:
        estimate += f", standard deviation {std:.3g}"
    return estimate if prediction.known[0, column] else f"not known yet; a guess is {estimate}"
