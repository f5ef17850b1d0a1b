"""The picture that `cln fit --plot` draws."""

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

from cln.cli._dataset import Dataset
from cln.storage.atomic import replacing

_MAX_POINTS = 5000
_MAX_NAMED_CLASSES = 20
_STEPS = 200


def picture_format(path: str) -> str:
    kind = Path(path).suffix.removeprefix(".").lower()
    if kind not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"cannot draw {path}: its name must end in a picture's type, such as .png, .svg or .pdf")
    return kind


def draw(path: str, model: Any, dataset: Dataset) -> None:
    """The learning curves; and for each target, its held-out predictions and its response to the main input."""
    held = model._held_out_values
    numeric = [] if dataset.classify else model.columns_.numeric
    n_targets = len(dataset.targets)
    n_panels = 1 + n_targets * ((held is not None) + bool(numeric))
    n_rows = math.ceil(n_panels / 3)
    n_columns = min(n_panels, 3)
    figure = Figure(figsize=(4.8 * n_columns, 4.2 * n_rows), layout="constrained")
    curves, *others = (figure.add_subplot(n_rows, n_columns, k + 1) for k in range(n_panels))
    for curve in model.loss_curves_:
        curves.plot(np.arange(1, len(curve) + 1), curve, linewidth=1)
    curves.set(title="Learning curve of each network", xlabel="epoch", ylabel="training loss, with ridge")
    if all(len(curve) and curve.min() > 0.0 for curve in model.loss_curves_):
        curves.set(xscale="log", yscale="log")
    if held is not None:
        for k, axes in enumerate(others[:n_targets]):
            if dataset.classify:
                _confusion(axes, held[0], held[1], model.classes_)
            else:
                _scatter(axes, *(each[~np.isnan(held[0][:, k]), k][:_MAX_POINTS] for each in held))
            axes.set(xlabel="actual", ylabel="predicted")
            axes.set_title(f"{dataset.targets[k]}, held out", parse_math=False)  # a name may hold $
    if numeric:
        _responses(others[-n_targets:], model, dataset, max(numeric, key=lambda j: model.feature_importances_[j]))
    with replacing(path) as aside:
        figure.savefig(aside, format=picture_format(path), dpi=120)


def _responses(panels: list[Any], model: Any, dataset: Dataset, feature: int) -> None:
    """Along one input, with the others at their usual values."""
    X = dataset.X
    name = X.columns[feature]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the fit has spoken of wild values and rare labels
        shown = ~model.outside(X) & X[name].notna() & ~X[name].isin(model.columns_.codes.get(feature, ()))
        usual = {each: X[each].median() if X[each].dtype.kind == "f" else X[each].mode()[0] for each in X}
        steps = np.linspace(0.0, 1.0, _STEPS)
        values = X[name][shown]
        grid = np.sort(np.r_[values.quantile(steps), values.min() * (1.0 - steps) + values.max() * steps])
        line = pd.DataFrame(usual | {name: grid})
        curves = np.reshape([model.predict(line), *model.predict_interval(line)], (3, len(grid), -1))
    y = pd.DataFrame(dataset.y)
    shown.iloc[model.set_aside_] = False
    for k, axes in enumerate(panels):
        mean, low, high = curves[:, :, k]
        if len(X.columns) == 1:
            axes.scatter(X[name][shown][:_MAX_POINTS], y.iloc[:, k][shown][:_MAX_POINTS], s=8, color="0.5")
        axes.fill_between(grid, low, high, alpha=0.3, label="90% interval")
        axes.plot(grid, mean, label="prediction")
        axes.set_xlabel(name, parse_math=False)
        axes.set_title(dataset.targets[k] + ", other inputs at their medians" * (len(X.columns) > 1), parse_math=False)
        axes.legend()


def _scatter(axes: Any, actual: np.ndarray, predicted: np.ndarray, baseline: np.ndarray) -> None:
    axes.axline((actual[0],) * 2, slope=1.0, color="black", linewidth=0.8)
    axes.scatter(actual, baseline, s=10, color="0.7", marker="x", linewidths=0.8, label="linear baseline")
    axes.scatter(actual, predicted, s=12, label="cln")
    axes.legend(loc="upper left")


def _confusion(axes: Any, actual: np.ndarray, predicted: np.ndarray, classes: np.ndarray) -> None:
    counts = np.zeros((len(classes),) * 2, int)
    # Two classes share one output.
    places = [
        each.argmax(axis=1) if each.shape[1] > 1 else (each[:, 0] > 0.5).astype(int) for each in (predicted, actual)
    ]
    np.add.at(counts, tuple(places), 1)
    axes.imshow(counts, cmap="Blues", origin="lower")
    if len(classes) <= _MAX_NAMED_CLASSES:
        axes.set_xticks(range(len(classes)), list(map(str, classes)), rotation=30, parse_math=False)
        axes.set_yticks(range(len(classes)), list(map(str, classes)), parse_math=False)
        for (row, column), count in np.ndenumerate(counts):
            axes.text(column, row, count, ha="center", va="center", color="w" if 2 * count > counts.max() else "k")
