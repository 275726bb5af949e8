"""`kotree predict`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument

from kotree_cli import flags, text

if TYPE_CHECKING:
    from specs.arrays import Floats
    from specs.space import Space


def predict(
    values: Annotated[list[str], Argument(metavar="NAME=VALUE...", help="One for each parameter.")],
    db: flags.Db = flags.DEFAULT_DB,
    study: flags.WhichStudy = None,
    json: flags.Json = False,
) -> None:
    """Predict the metrics and the length of a job."""
    from generator.batches import parameter_matrix
    from generator.store.reader import StudyReader

    with StudyReader.open(db, study) as stored:
        spec = stored.spec
        point = parameter_matrix(_point(spec.space, values), spec.space)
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


def _point(space: "Space", values: list[str]) -> "Floats":
    from specs import InputError
    from specs.errors import suggest

    given = {}
    for pair in values:
        name, equals, text = pair.partition("=")
        if not equals:
            raise InputError(f"write each value as NAME=VALUE, not as '{pair}'")
        if name not in space.names:
            raise InputError(f"there is no parameter '{name}'{suggest(name, space.names)}")
        given[name] = text
    if missing := [name for name in space.names if name not in given]:
        raise InputError(f"give a value for {', '.join(missing)} too")
    return space.row(given)
