"""Joining the shards of a study into one results file."""

import itertools
import os
from collections.abc import Iterable
from pathlib import Path

from cln.storage.atomic import PathLike, replacing
from cln.storage.claim import claiming
from cln.storage.columns import ColumnFile
from cln.studies.design import Shard, first_difference
from cln.studies.progress import Tally
from cln.studies.results import KIND, Header, open_results

_Found = tuple[PathLike, Header, int]


def merge_results(
    shards: Iterable[PathLike], out: PathLike, *, partial: bool = False, overwrite: bool = False
) -> Tally:
    """Join the results files `shards` into `out`, and return the counts of its trials.

    Shards that are repeated or belong to another study are refused by name. So are missing and unfinished ones,
    unless `partial`; `run_study` can then finish `out`. An existing `out` is replaced only with `overwrite`.
    """
    found = []
    for path in [shards] if isinstance(shards, str | os.PathLike) else shards:
        with open_results(path) as (_, header, rows):
            found.append((path, header, rows))
    with claiming(out) as check_claim:
        if Path(out).exists() and any(Path(out).samefile(path) for path, _, _ in found):
            raise ValueError(f"{out} is one of the files to be merged: choose another for the result")
        _check_shards(found, partial)
        if Path(out).exists() and not overwrite:
            raise FileExistsError(f"{out} exists: choose another file, or overwrite it")
        header = Header(found[0][1].cells, Shard(), complete=False)
        tally = Tally(header.total)
        with replacing(out) as aside:
            merged = ColumnFile(aside, KIND, sum(rows for _, _, rows in found))
            merged.create(header.tree(), ColumnFile(found[0][0], KIND).empty_block())
            for path, _, _ in sorted(found, key=lambda item: item[1].shard):
                for block in ColumnFile(path, KIND).blocks():
                    merged.append(block)
                    tally.count(block)
            merged.trim(header._replace(complete=tally.ran == tally.total).tree())
            check_claim()
    return tally


def _check_shards(found: list[_Found], partial: bool) -> None:
    if not found:
        raise ValueError("there are no shards to merge")
    first_path, first, _ = found[0]
    holders: dict[int, list[str]] = {}
    for path, header, _ in found:
        if difference := first_difference(header.cells, first.cells):
            raise ValueError(f"{path} belongs to another study than {first_path}: {difference}")
        if header.shard.parts != first.shard.parts:
            raise ValueError(f"{path} is shard {header.shard}, but {first_path} is shard {first.shard}")
        holders.setdefault(header.shard.number, []).append(str(path))

    parts = first.shard.parts
    faults = [
        f"shard {i}/{parts} is duplicated, in {' and '.join(p)}" for i, p in sorted(holders.items()) if len(p) > 1
    ]
    gaps = [
        f"shard {header.shard} ({path}) is unfinished, at {rows:,} of {header.total:,} trials"
        for path, header, rows in found
        if rows < header.total
    ]
    if len(holders) < parts:
        one = parts - len(holders) == 1
        gaps.insert(0, f"missing {'shard' if one else 'shards'} {_absent(sorted(holders), parts)} of {parts}")
    if gaps and not partial:
        faults += [*gaps, "run what is lacking, or ask for a partial merge"]
    if faults:
        raise ValueError("; ".join(faults))


def _absent(present: list[int], parts: int) -> str:
    """The other numbers below `parts`, as `sbatch --array` takes them: 1,4-7."""
    spans = [
        (before + 1, after - 1) for before, after in itertools.pairwise([-1, *present, parts]) if after > before + 1
    ]
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in spans)
