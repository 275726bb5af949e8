"""`kotree predict`."""

from typing import Annotated

from typer import Argument

from kotree_cli import flags, text


def predict(
    values: Annotated[
        list[str],
        Argument(metavar="NAME=VALUE...", help="One for each parameter that has no default."),
    ],
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.WhichStudy = None,
    json: flags.Json = False,
) -> None:
    """Predict the metrics and the length of a job."""
    from generator import given
    from generator.batches import parameter_matrix
    from generator.store.reader import StudyReader

    with StudyReader.open(db, study) as stored:
        spec = stored.spec
        named = given.named_values(spec.space, [flags.named(values)])
        point = parameter_matrix(given.filled_in(spec, named), spec)
        model = stored.load().model
    prediction = model.predict(point)
    expected, upper = (float(flops[0]) for flops in model.lengths(point))
    means, stds = (dict(zip(spec.metric_names, a[0].tolist(), strict=True)) for a in prediction[:2])
    count = int(prediction.count[0])
    if json:
        lengths = {"expected_flops": expected, "upper_flops": upper}
        text.print_json({"mean": means, "std": stds, "count": count, **lengths})
        return
    usual, long = (text.duration(flops / spec.reference_speed) for flops in (expected, upper))
    print(f"From {text.counted(count, 'result')} nearby:")
    rows = [
        (n, f"{text.number(means[n])}, standard deviation {text.number(stds[n])}") for n in means
    ]
    print(text.aligned([*rows, ("length", f"{usual} on the reference core, seldom over {long}")]))
