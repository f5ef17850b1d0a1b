"""Printing a model's held-out scores, beside those of a linear model."""

from typing import Any

import numpy as np

from cln._text import counted
from cln.cli._dataset import Dataset

_LABELS = {
    "rmse": "RMSE",
    "r2": "R2",
    "median_error": "median abs. error",
    "pinball_loss": "pinball loss",
    "share_below": "share below",
    "accuracy": "accuracy",
    "log_loss": "log loss",
}


def summary(model: Any, dataset: Dataset) -> str:
    held = model.held_out_
    if not held:
        return "There is no held-out score: the table has too few different rows, or lists every possible one."
    rows = {}
    for k, target in enumerate(dataset.targets):
        suffix = f" of {target}" if len(dataset.targets) > 1 else ""
        for name in held["linear"]:
            aim = f" (aim {model._checked_loss().quantile:g})" if name == "share_below" else ""
            rows[_LABELS[name] + aim + suffix] = [np.atleast_1d(each[name])[k] for each in (held, held["linear"])]
    width = max(map(len, rows))
    lines = [f"Split: {dataset.split.description or held['split']}"]
    lines.append(f"Held-out score, on {counted(held['rows'], 'row')} predicted by networks that had not seen them:")
    lines.append(f"  {'':{width}}  {'cln':>10}  {'linear baseline':>15}")
    lines += [f"  {name:{width}}  {ours:10.4g}  {theirs:15.4g}" for name, (ours, theirs) in rows.items()]
    return "\n".join(lines)
