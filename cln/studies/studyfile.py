"""Reading a study file into cells. docs/studies.md lists its keys."""

import itertools
import math
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from cln.methods import METHODS, Method
from cln.storage.atomic import PathLike
from cln.studies import keys
from cln.studies.datasets import load_problem, problem_label
from cln.studies.design import Cell, digest, first_seed

DEFAULT_TRIALS = 50
MAX_GRID = 100_000
MAX_TRIALS = 100_000_000

StudyLike = PathLike | Mapping[str, Any]


@dataclass(frozen=True)
class _GridPoint:
    label: str
    given: dict[str, Any]
    trainer: Method
    training: dict[str, Any]
    problems: list[str]


def read_study(study: StudyLike) -> list[Cell]:
    """The cells of a study file, or of a dictionary with the same keys. A mistake raises ValueError and is named."""
    if isinstance(study, Mapping):
        return _cells(study, Path())
    with keys.within(study):
        return _cells(tomllib.loads(Path(study).read_text(encoding="utf-8-sig")), Path(study).parent)


def _cells(study: Mapping[str, Any], folder: Path) -> list[Cell]:
    keys.check_entry(study, keys.STUDY)
    for key in ("problem", "method"):
        if key not in study:
            raise ValueError(f"a study needs at least one [[{key}]]")
    labels: list[str] = []
    points: list[_GridPoint] = []
    for number, entry in enumerate(study["problem"], 1):
        with keys.within(f"problem {number}"):
            keys.check_entry(entry, keys.PROBLEM)
            if (label := problem_label(entry)) in labels:
                raise ValueError(f"{label!r} is there twice: give each its own `label`")
            labels.append(label)
    for number, entry in enumerate(study["method"], 1):
        with keys.within(f"method {number}"):
            points += _grid(entry, labels)

    cells: list[Cell] = []
    for label, entry in zip(labels, study["problem"], strict=True):
        with keys.within(f"problem {label}"):
            cells += _problem_cells(study, entry, folder, [point for point in points if label in point.problems])
    (problem, method, settings), count = Counter((c.problem, c.method, c.settings) for c in cells).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{method} {settings}".strip() + f" is on {problem} {count} times: drop one, or add a `label`")
    if (total := sum(cell.trials for cell in cells)) > MAX_TRIALS:
        raise ValueError(f"it has {total:,} trials, and the limit is {MAX_TRIALS:,}")
    return cells


def _problem_cells(
    study: Mapping[str, Any], entry: Mapping[str, Any], folder: Path, points: list[_GridPoint]
) -> Iterator[Cell]:
    if not points:
        raise ValueError("every method leaves it out of its `problems`")
    label, problem = problem_label(entry), load_problem(entry, folder)
    data_digest = digest(problem.X, problem.y)
    for point in points:
        merged = {**problem.training, **study, **entry, **point.training}
        training = {key: merged[key] for key in keys.TRAINING if key in merged}
        yield Cell(
            problem=label,
            method=point.label,
            given=point.given,
            trials=int(merged.get("trials", DEFAULT_TRIALS)),
            first_seed=first_seed(study.get("seed", 0), label),
            X=problem.X,
            y=problem.y,
            data_digest=data_digest,
            network=problem.network,
            trainer=point.trainer,
            training={
                key: _frozen(value) for key, value in training.items() if value is not False and value is not None
            },
        )


def _grid(entry: Mapping[str, Any], labels: list[str]) -> Iterator[_GridPoint]:
    if "name" not in entry:
        raise ValueError(f"it needs a `name`: one of {', '.join(METHODS)}")
    keys.check_entry({key: entry[key] for key in keys.METHOD if key in entry}, keys.METHOD)
    keys.check_name("method", entry["name"], METHODS)
    problems = keys.as_list(entry.get("problems", labels))
    for problem in problems:
        keys.check_name("problem", problem, labels)

    method: Any = METHODS[entry["name"]]
    own = {field.name: str(field.type) for field in fields(method) if field.init}
    axes = {}
    for key in entry:
        if key not in keys.METHOD:
            keys.check_name(f"{entry['name']} setting", key, [*own, *keys.TRAINING, *keys.METHOD])
            axes[key] = _axis(key, entry[key], holds_list=key == "init" or "tuple" in own.get(key, ""))
    if (size := math.prod(map(len, axes.values()))) > MAX_GRID:
        raise ValueError(f"its grid has {size:,} points, and the limit is {MAX_GRID:,}")
    for values in itertools.product(*axes.values()):
        given = dict(zip(axes, values, strict=True))
        training = {key: value for key, value in given.items() if key not in own}
        keys.check_entry(training, keys.TRAINING)
        trainer = method(**{key: value for key, value in given.items() if key in own})
        yield _GridPoint(entry.get("label", entry["name"]), given, trainer, training, problems)


def _axis(key: str, value: Any, holds_list: bool) -> tuple[Any, ...]:
    """The values a setting takes in turn. Where one value is itself a list, a grid is a list of lists."""
    value = _frozen(value)
    if value == ():
        raise ValueError(f"{key} is an empty list, which leaves nothing to run")
    is_grid = isinstance(value, tuple) and (not holds_list or any(isinstance(item, tuple) for item in value))
    return value if is_grid else (value,)


def _frozen(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple | range) else value
