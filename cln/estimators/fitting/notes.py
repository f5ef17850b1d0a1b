"""Saying what a fit set aside or transformed."""

from typing import Any

import numpy as np

from cln._text import counted, listed
from cln._typing import Floats, Integers
from cln.estimators.fitting.fit import Result
from cln.estimators.fitting.table_rows import Prepared


def describe(
    prepared: Prepared, result: Result, target_names: list[str], index: Any
) -> tuple[Integers, list[str], list[str]]:
    """The places of the rows with a target that was set aside; what deserves a warning; and what only a remark.

    `index` is a DataFrame's, by which rows are named if it is given.
    """
    columns = prepared.columns
    n_targets = prepared.is_coded.shape[1]
    targets = [repr(name) for name in target_names] if len(target_names) == n_targets else ["y"]
    targets = targets if len(targets) == n_targets else [f"column {k} of y" for k in range(n_targets)]
    is_gross = np.zeros_like(prepared.is_coded)
    if result.set_aside is not None:
        is_gross[prepared.rows.source] = result.set_aside

    def rows(chosen: np.ndarray) -> str:
        places = np.flatnonzero(chosen)
        names = index[places] if hasattr(index, "name") else places
        return f"{getattr(index, 'name', None) or 'row'} {listed(names)}"

    alarms = []
    for j, values in prepared.input_values.items():
        if len(values):
            alarms.append(
                f"column {columns.names[j]!r}: taking {_numbers(values)} as missing, being far from its other values"
            )
    for name, codes, is_coded, gross in zip(
        targets, prepared.target_codes, prepared.is_coded.T, is_gross.T, strict=True
    ):
        if len(codes):
            alarms.append(f'{name}: taking {_numbers(codes)} as a code for "no reading", at {rows(is_coded)}')
        if gross.any():
            alarms.append(
                f"{name}: setting aside {counted(gross.sum(), 'gross error')}, at {rows(gross)}. "
                'The loss "squared" would keep every reading'
            )
    if result.contradiction:
        alarms.append(result.contradiction)
    remarks = [
        f"{name} is fitted on a logarithmic scale"
        for name, logged in zip(targets, result.encoding.is_logged, strict=False)
        if logged
    ]
    warped = [repr(columns.names[j]) for j in columns.owners[result.encoding.knees > 0.0]]
    if warped:
        remarks.append(f"{counted(len(warped), 'input')} taken on a logarithmic scale: {listed(warped)}")
    return np.flatnonzero((prepared.is_coded | is_gross).any(axis=1)), alarms, remarks


def _numbers(values: Floats) -> str:
    return listed(f"{value:.10g}" for value in values)
