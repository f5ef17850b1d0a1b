"""A table in one HDF5 file that grows by rows, and that a crash at any moment leaves whole.

HDF5's own appending rewrites its indexes in place, so a killed writer can ruin the file. Here the structure never
changes. Each column is a contiguous dataset with room to spare; rows go into that room as plain bytes, and count
once the scalar `rows` is raised to cover them. When room runs out, a file with twice as much replaces this one.
Readers therefore need no lock either: what `rows` covered when they read it stays as it is.
"""

import io
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import h5py
import numpy as np

from cln.storage.atomic import PathLike, replacing
from cln.storage.hdf5 import open_file, read_group, stamp, write_group

_BLOCK_BYTES = 4 << 20


class Ragged(NamedTuple):
    """A column with an array in each row: `values` end to end, and `lengths` (rows,)."""

    values: np.ndarray
    lengths: np.ndarray


Block = dict[str, np.ndarray | Ragged]
"""Some rows, by each column's path. Text is UTF-8 bytes. A ragged column that is left out is empty in these rows."""


def count_rows(block: Block) -> int:
    """The number of rows in a block."""
    column = next(iter(block.values()))
    return len(column.lengths if isinstance(column, Ragged) else column)


def join_blocks(blocks: list[Block]) -> Block:
    """The rows of several blocks, as one."""
    joined: Block = {}
    for name, sample in {name: column for block in blocks for name, column in block.items()}.items():
        if isinstance(sample, Ragged):
            parts = [block.get(name) or Ragged(sample.values[:0], np.zeros(count_rows(block), int)) for block in blocks]
            joined[name] = Ragged(*map(np.concatenate, zip(*parts, strict=True)))
        else:
            joined[name] = np.concatenate([block[name] for block in blocks])
    return joined


def read_ragged(group: h5py.Group, start: int, stop: int) -> Ragged:
    """Rows `start` to `stop` of a ragged column."""
    ends = group["ends"]
    bounds = np.append(ends[start - 1] if start else 0, ends[start:stop])
    return Ragged(group["values"][bounds[0] : bounds[-1]], np.diff(bounds))


@dataclass(frozen=True)
class _Slot:
    """Where a dataset's bytes lie, how many items fit, and how many count."""

    dtype: np.dtype
    room: int
    used: int
    offset: int = 0


@dataclass(frozen=True)
class ColumnFile:
    """The table at `path`, in a cln file of this `kind`, with a tree of constants in the group `header`."""

    path: PathLike
    kind: str

    def create(self, header: Mapping[str, Any], block: Block) -> None:
        """Replace any file at the path by a table that has the columns of `block` and no rows."""
        slots = {name: _Slot(piece.dtype, 0, 0) for name, piece in _pieces(block, {}).items()}
        self._rebuild(header, slots, rows=0)

    def append(self, block: Block) -> None:
        """Add rows. They are on the disk when this returns; if it fails, either all count or none."""
        header, slots, rows, counter = self._inspect()
        pieces = _pieces(block, slots)
        roomy, fits = {}, True
        for name, piece in pieces.items():
            slot = slots.get(name, _Slot(piece.dtype, 0, 0 if name.endswith("/values") else rows))
            dtype = piece.dtype if piece.itemsize > slot.dtype.itemsize else slot.dtype
            fits &= name in slots and dtype == slot.dtype and slot.used + len(piece) <= slot.room
            roomy[name] = _Slot(dtype, 2 * (slot.used + len(piece)), slot.used)
        if not fits:
            self._rebuild(header, roomy, rows)
            _, slots, _, counter = self._inspect()
        with open(self.path, "r+b") as stream:
            for name, piece in pieces.items():
                _write(stream, slots[name], slots[name].used, piece)
            _sync(stream)
            _write(stream, counter, 0, np.array([rows + count_rows(block)]))
            _sync(stream)

    def trim(self, header: Mapping[str, Any]) -> None:
        """Give up the spare room, so that every dataset holds just what counts, and set a new header."""
        _, slots, rows, _ = self._inspect()
        self._rebuild(header, {name: replace(slot, room=slot.used) for name, slot in slots.items()}, rows)

    def blocks(self) -> Iterator[Block]:
        """Every row, some megabytes at a time."""
        with open_file(self.path, self.kind) as file:
            rows = int(file["rows"][()])
            step = max(1, rows * 4 * _BLOCK_BYTES // Path(self.path).stat().st_size)
            names = _datasets(file)
            for start in range(0, rows, step):
                stop = min(start + step, rows)
                block: Block = {}
                for name in names:
                    group, _, leaf = name.rpartition("/")
                    if leaf == "ends":
                        block[group] = read_ragged(file[group], start, stop)
                    elif leaf != "values":
                        block[name] = file[name][start:stop]
                yield block

    def _inspect(self) -> tuple[dict[str, Any], dict[str, _Slot], int, _Slot]:
        with open_file(self.path, self.kind) as file:
            rows = int(file["rows"][()])
            slots = {}
            for name in _datasets(file):
                used = rows
                if name.endswith("/values") and rows:
                    used = int(file[name].parent["ends"][rows - 1])
                slots[name] = self._slot(file[name], used)
            return read_group(file["header"]), slots, rows, self._slot(file["rows"], 1)

    def _slot(self, dataset: h5py.Dataset, used: int) -> _Slot:
        offset = dataset.id.get_offset()
        if offset is None and dataset.size:
            raise ValueError(f"{self.path} has been repacked, so rows cannot be added to it: copy it with `cln merge`")
        return _Slot(dataset.dtype, dataset.size, used, offset or 0)

    def _rebuild(self, header: Mapping[str, Any], slots: Mapping[str, _Slot], rows: int) -> None:
        image, placed = _Structure(), {}
        with h5py.File(image, "w", track_order=True) as file:
            stamp(file, self.kind)
            write_group(file, {"header": header, "rows": rows})
            for name, slot in slots.items():
                placed[name] = self._slot(_reserve(file, name, slot), slot.used)
        with replacing(self.path) as aside, aside.open("r+b") as stream:
            for offset, data in image.patches:
                stream.seek(offset)
                stream.write(data)
            stream.truncate(image.size)
            if rows:
                self._copy_rows(stream, placed)

    def _copy_rows(self, stream: BinaryIO, slots: Mapping[str, _Slot]) -> None:
        with open_file(self.path, self.kind) as old:
            for name in _datasets(old):
                slot = slots[name]
                step = _BLOCK_BYTES // slot.dtype.itemsize
                for start in range(0, slot.used, step):
                    _write(stream, slot, start, old[name][start : min(start + step, slot.used)])


class _Structure(io.RawIOBase):
    """Keeps what HDF5 writes in memory, so that a full disk is a plain OSError, without the empty room in between."""

    def __init__(self) -> None:
        self.patches: list[tuple[int, bytes]] = []
        self.position = self.size = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def write(self, data: Any) -> int:
        self.patches.append((self.position, bytes(data)))
        self.size = max(self.size, self.seek(len(data), os.SEEK_CUR))
        return len(data)

    def readinto(self, buffer: Any) -> int:
        found = bytearray(len(buffer))
        for offset, data in self.patches:
            start, stop = max(offset, self.position), min(offset + len(data), self.position + len(found))
            if start < stop:
                found[start - self.position : stop - self.position] = data[start - offset : stop - offset]
        memoryview(buffer).cast("B")[:] = found
        self.position += len(found)
        return len(found)

    def truncate(self, size: int | None = None) -> int:
        self.size = self.position if size is None else size
        return self.size


def _reserve(file: h5py.File, name: str, slot: _Slot) -> h5py.Dataset:
    options = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    options.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    options.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    dtype = h5py.string_dtype("utf-8", slot.dtype.itemsize) if slot.dtype.kind == "S" else slot.dtype
    return file.create_dataset(name, (slot.room,), dtype, dcpl=options)


def _datasets(file: h5py.File) -> list[str]:
    names: list[str] = []
    file.visit(names.append)
    return [n for n in names if n.split("/")[0] not in ("header", "rows") and isinstance(file[n], h5py.Dataset)]


def _pieces(block: Block, slots: Mapping[str, _Slot]) -> dict[str, np.ndarray]:
    """What a block adds to each dataset."""
    empty = {
        name.removesuffix("/values"): Ragged(np.empty(0, slot.dtype), np.zeros(count_rows(block), int))
        for name, slot in slots.items()
        if name.endswith("/values")
    }
    pieces = {}
    for name, column in (empty | block).items():
        if isinstance(column, Ragged):
            before = slots[f"{name}/values"].used if name in empty else 0
            pieces[f"{name}/values"] = column.values
            pieces[f"{name}/ends"] = before + np.cumsum(column.lengths, dtype=np.int64)
        else:
            pieces[name] = column
    if missing := slots.keys() - pieces.keys():
        raise ValueError(f"the new rows lack the columns {', '.join(sorted(missing))}")
    return pieces


def _write(stream: BinaryIO, slot: _Slot, start: int, items: np.ndarray) -> None:
    stream.seek(slot.offset + start * slot.dtype.itemsize)
    stream.write(np.ascontiguousarray(items, slot.dtype).view(np.uint8).data)


def _sync(stream: BinaryIO) -> None:
    stream.flush()
    os.fsync(stream.fileno())
