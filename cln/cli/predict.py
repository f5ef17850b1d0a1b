"""Predict each row of a table with a fitted model."""

import argparse
import logging
import sys
from typing import Any

from cln._text import listed
from cln.cli._reading import add_reading_arguments, reading_options

logger = logging.getLogger("cln")

_ROWS_AT_ONCE = 20_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a file that `cln fit` or `cln.save` wrote")
    parser.add_argument("table", help="its columns are matched by name, and others are ignored")
    parser.add_argument("--out", metavar="FILE", help="the CSV file to write (default: standard output)")
    parser.add_argument("--probabilities", action="store_true", help="add a column for each class")
    parser.add_argument(
        "--interval",
        nargs="?",
        type=float,
        const=0.9,
        metavar="SHARE",
        help="add the ends of an interval that holds this share (default: 0.9), and a column 'outside'",
    )
    add_reading_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from cln.cli._files import check_outputs
    from cln.persistence import load_predictor
    from cln.storage.atomic import replacing
    from cln.tables.files import write_table

    if args.out is None and sys.stdout is None:
        raise ValueError("standard output is closed: pass --out FILE")
    check_outputs([args.out], inputs=[args.model, args.table])
    model = load_predictor(args.model)
    if args.probabilities and not hasattr(model, "predict_proba"):
        raise ValueError(f"--probabilities needs a classifier, and {args.model} holds a regressor")
    if args.interval is not None and not hasattr(model, "predict_interval"):
        raise ValueError(f"--interval needs a regressor, and {args.model} holds a classifier: use --probabilities")
    if args.interval is not None and not 0.0 < args.interval < 1.0:
        raise ValueError(f"--interval must be a share between 0 and 1, such as 0.9, not {args.interval:g}")
    table = _inputs(model, args)
    skipped = table.index[:-1][table.index.diff()[1:] > 1] + 1
    if len(skipped):
        logger.warning("No prediction for line %s: empty, or part of the row above", listed(skipped))
    columns = _predictions(model, table, args.probabilities, args.interval)
    if args.out is None:
        write_table(sys.stdout, columns)
        return
    with replacing(args.out) as aside, aside.open("w", encoding="utf-8", newline="") as file:
        write_table(file, columns)


def _inputs(model: Any, args: argparse.Namespace) -> Any:
    from cln.tables.files import read_table

    names = model.columns_.names
    categories = model.columns_.categories
    if not hasattr(model, "feature_names_in_"):
        is_text = [j in categories for j in range(len(names))]
        table = read_table(args.table, text_by_position=is_text, **reading_options(args))
        if table.shape[1] != len(names):
            raise ValueError(
                f"{args.model} was fitted without column names, so {args.table} must have exactly its "
                f"{len(names)} columns, in order, not {table.shape[1]}"
            )
        return table
    text = [names[j] for j in categories]
    numbers = [names[j] for j in model.columns_.numeric]
    return read_table(args.table, columns=names, text=text, numbers=numbers, **reading_options(args))


def _predictions(model: Any, X: Any, probabilities: bool, interval: float | None) -> dict[str, Any]:
    import numpy as np

    predicted = _in_parts(model.predict, X)
    numbered = ["prediction"] if len(predicted) == 1 else [f"prediction {k + 1}" for k in range(len(predicted))]
    columns = dict(zip(model.target_names_ or numbered, predicted, strict=True))
    if probabilities:
        labels = list(columns) if model.multilabel_ else model.classes_
        columns |= zip((f"P({label})" for label in labels), _in_parts(model.predict_proba, X), strict=True)
    if interval is not None:
        ends = _in_parts(lambda part: np.stack(model.predict_interval(part, interval), axis=-1), X)
        names = [f"{name}_{end}" for name in columns for end in ("low", "high")]
        for name, values in zip([*names, "outside"], [*ends, *_in_parts(model.outside, X)], strict=True):
            while name in columns:  # a target may have any name
                name += "_"
            columns[name] = values
    return columns


def _in_parts(predict: Any, X: Any) -> Any:
    """(outputs, rows). An indicator for each label would make the whole table many times larger at once."""
    import numpy as np

    parts = [predict(X.iloc[start : start + _ROWS_AT_ONCE]) for start in range(0, len(X), _ROWS_AT_ONCE)]
    return np.concatenate(parts).reshape(len(X), -1).T
