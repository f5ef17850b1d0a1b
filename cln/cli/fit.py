"""Fit a model to a table, score it on held-out rows, and save it."""

import argparse
import inspect
import logging
import re
from collections import Counter
from contextlib import suppress
from typing import Any

from cln._text import counted, listed
from cln.cli._reading import add_reading_arguments
from cln.tables.names import find_columns

logger = logging.getLogger("cln")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def columns(group: Any, option: str, help: str, **more: Any) -> None:
        group.add_argument(option, nargs="+", action="extend", default=[], metavar="COLUMN", help=help, **more)

    parser.add_argument("table", help="a text file with named columns, such as CSV")
    columns(parser, "--target", "what to predict", required=True)
    columns(parser, "--ignore", "columns to leave out")
    columns(parser, "--keep", "columns to use although they look like identifiers")
    columns(parser, "--text", "columns of labels that look like numbers")
    columns(parser, "--numbers", "columns of numbers that look like codes, such as 007")
    parser.add_argument(
        "--missing",
        nargs="+",
        action="extend",
        type=float,
        default=[],
        metavar="CODE",
        help="numbers that mean 'no reading', such as -200",
    )
    parser.add_argument("--task", choices=["regression", "classification"], help="default: inferred from the target")
    parser.add_argument("--out", metavar="FILE", help="the model to write, such as model.h5")
    parser.add_argument("--plot", nargs="?", const="fit.png", metavar="FILE", help="draw the fit (default: fit.png)")
    parser.add_argument("--onnx", metavar="FILE", help="also write the model as ONNX")
    split = parser.add_argument_group("holding rows out (by default, by a repeating identifier or a timestamp, if any)")
    split.add_argument("--group", metavar="COLUMN", help="rows that share its value never validate one another")
    split.add_argument("--time", metavar="COLUMN", help="hold out whole stretches of it")
    known = parser.add_argument_group("what you know (it holds for every input)")
    columns(known, "--increasing", "the prediction never falls as these grow")
    columns(known, "--decreasing", "the prediction never rises as these grow")
    known.add_argument("--positive", metavar="CLASS", help="of two classes, the one whose probability those are about")
    known.add_argument("--bounds", nargs=2, type=bound, metavar=("LOW", "HIGH"), help="either may be 'none'")
    parser._negative_number_matcher = re.compile(r"-\.?\d")  # argparse takes -1e3 for an option
    model = parser.add_argument_group("the model")
    model.add_argument("--hidden", nargs="+", type=int, metavar="N", help="units by layer (default: auto)")
    model.add_argument("--activation", default="auto", metavar="NAME", help="such as tanh or sine (default: auto)")
    model.add_argument("--target-transform", choices=["auto", "log", "none"], default="auto", help="default: auto")
    model.add_argument(
        "--loss",
        nargs="+",
        default=["auto"],
        metavar=("NAME", "SETTING"),
        help="such as 'huber', 'huber 0.1' (delta, in the target's units) or 'quantile 0.9' (default: auto)",
    )
    model.add_argument("--method", default="auto", help="a training method, such as lm or aleco (default: auto)")
    model.add_argument("--max-seconds", type=float, metavar="S", help="about how long the fit may take")
    model.add_argument("--seed", type=int, default=0, help="default: 0")
    model.add_argument("--jobs", type=int, metavar="N", help="the most threads (default: all cores)")
    add_reading_arguments(parser)


def bound(text: str) -> float | None:
    return None if text.casefold() == "none" else float(text)


def run(args: argparse.Namespace) -> None:
    from cln.cli._files import check_outputs

    check_outputs([args.plot, args.onnx], inputs=[args.table], model=args.out)
    from cln.cli._dataset import read_dataset

    dataset = read_dataset(args)  # a fault in the table is reported before scikit-learn has loaded
    from cln.cli._scoring import summary
    from cln.estimators import Classifier, Regressor
    from cln.persistence import save

    if args.plot:
        from cln.cli._plot import draw, picture_format

        picture_format(args.plot)
    if args.onnx:
        from cln.estimators.export import check_numeric

        check_numeric(list(dataset.X.select_dtypes("category")))
    _say(f"Task: {dataset.task}")
    _say(f"Data: {counted(len(dataset.X), 'row')}, {counted(len(dataset.X.columns), 'input column')}")
    kind = Classifier if dataset.classify else Regressor
    hidden = tuple(args.hidden) if args.hidden else "auto"
    model = kind(hidden, args.activation, _constraints(args, dataset), args.seed, args.jobs)
    model.set_params(
        method=args.method, loss=_loss(*args.loss), max_seconds=args.max_seconds, missing_values=tuple(args.missing)
    )
    if not dataset.classify:
        model.set_params(target_transform=None if args.target_transform == "none" else args.target_transform)
    elif args.target_transform == "log":
        raise ValueError("--target-transform needs a numeric target")
    model.fit(dataset.X, dataset.y, groups=dataset.split.groups)
    if args.out:
        save(model, args.out)
    if args.onnx:
        model.to_onnx(args.onnx)
    _say(f"Model: {_described(model)}")
    for note in model.notes_:
        _say(f"Note: {note}")
    ranked = sorted(zip(dataset.X.columns, model.feature_importances_, strict=True), key=lambda each: -each[1])
    _say(f"Importance: {listed(f'{name} {share:.0%}' for name, share in ranked)}")
    for constraint in model.constraints:
        _say(f"Guaranteed: {constraint}")
    saved = " and ".join(filter(None, [args.out, args.onnx]))
    _say(f"Saved: {saved}" if saved else "Not saved: pass --out FILE to keep the model")
    _say(summary(model, dataset))
    if args.plot:
        draw(args.plot, model, dataset)
        _say(f"Plot: {args.plot}")


def _loss(name: str, *settings: str) -> Any:
    """A name alone, or with numbers for the parameters of its class."""
    from cln.losses.loss import as_loss

    if not settings:
        return name
    kind = type(as_loss(name))
    parameters = [each for each in inspect.signature(kind).parameters if not each.startswith("_")]
    if len(settings) > len(parameters):
        raise ValueError(f"--loss {name} takes {' and '.join(parameters) or 'no setting'}, not {' '.join(settings)!r}")
    try:
        numbers = list(map(float, settings))
    except ValueError:
        raise ValueError(f"--loss {name} takes numbers, not {' '.join(settings)!r}") from None
    return kind(*numbers)


def _say(line: str) -> None:
    with suppress(BrokenPipeError):  # a reader such as `head` must not cost the user the model
        print(line, flush=True)


def _described(model: Any) -> str:
    shapes = Counter(network.architecture for network in model.networks_)
    parts = [
        counted(
            count,
            "linear model" if len(mlp.layers) == 2 else f"{'-'.join(map(str, mlp.layers))} {mlp.activation} network",
        )
        for mlp, count in shapes.items()
    ]
    return f"the mean of {', '.join(parts)}, fitted on all rows"


def _constraints(args: argparse.Namespace, dataset: Any) -> tuple[Any, ...]:
    from cln.constraints import Bounded, Monotone

    outputs = dataset.targets if len(dataset.targets) > 1 else [None]
    if dataset.classify and (args.increasing or args.decreasing or args.bounds):
        classes = sorted(dataset.y.unique().tolist())
        if args.bounds or len(classes) != 2:
            raise ValueError("--increasing and --decreasing need a numeric target or two classes; --bounds, numbers")
        outputs = [_positive(args.positive, classes)]
    elif args.positive is not None:
        raise ValueError(
            "--positive names the class that --increasing or --decreasing is about, so it needs one of them"
        )
    constraints: list[Any] = []
    if args.bounds:
        constraints += [Bounded(args.bounds[0], args.bounds[1], output) for output in outputs]
    for increasing, wanted in ((True, args.increasing), (False, args.decreasing)):
        for name in find_columns(wanted, list(dataset.X.columns), "the list of inputs"):
            constraints += [Monotone(name, increasing, output) for output in outputs]
    return tuple(constraints)


def _positive(name: str | None, classes: list[Any]) -> Any:
    from cln.estimators.labels import find_labels

    if name is None:
        logger.warning(
            "The directions are those of the probability of %r (--positive names the other class)", classes[1]
        )
        return classes[1]
    (place,) = find_labels([name], classes)
    if place < 0:
        raise ValueError(f"--positive must be {classes[0]!r} or {classes[1]!r}, not {name!r}")
    return classes[place]
