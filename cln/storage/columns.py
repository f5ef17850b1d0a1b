"""A table in one HDF5 file that grows by rows, and that a crash at any moment leaves whole.

HDF5's own appending rewrites its indexes in place, so a killed writer can ruin the file. Here the structure never
changes. Each column is a contiguous dataset with room to spare; rows go into that room as plain bytes, and count
once the scalar `rows` is raised to cover them. When room runs out, a larger file replaces this one.
Readers therefore need no lock either: what `rows` covered when they read it stays as it is.
"""

import io
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import h5py
import numpy as np

from cln.storage.atomic import PathLike, replacing
from cln.storage.hdf5 import open_file, read_group, stamp, write_group

_BLOCK_BYTES = 1 << 20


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


@dataclass(frozen=True)
class _Slot:
    """Where a dataset's bytes lie, how many items fit, and how many count."""

    dtype: np.dtype
    room: int
    used: int
    offset: int = 0


@dataclass(frozen=True)
class _Layout:
    header: Mapping[str, Any]
    slots: Mapping[str, _Slot]
    rows: int
    counter: _Slot  # where `rows` is stored


@dataclass
class ColumnFile:
    """The table at `path`, in a cln file of this `kind`, with a tree of constants in the group `header`."""

    path: PathLike
    kind: str
    planned_rows: int = 0  # if known, so that the file is copied less often as it grows
    _last_written: tuple[tuple[int, ...], _Layout] | None = field(default=None, init=False, repr=False)

    def create(self, header: Mapping[str, Any], block: Block) -> None:
        """Replace any file at the path by a table that has the columns of `block` and no rows."""
        self._rebuild(header, {name: _Slot(piece.dtype, 0, 0) for name, piece in _pieces(block, {}).items()}, None)

    def append(self, block: Block) -> None:
        """Add rows. They are on the disk when this returns; if it fails, either all count or none."""
        layout = self._layout()
        pieces, rows = _pieces(block, layout.slots), layout.rows + count_rows(block)
        growth = min(max(1.2 * self.planned_rows / rows, 2), 16)
        roomy, fits = {}, True
        for name, piece in pieces.items():
            slot = layout.slots.get(name) or _Slot(piece.dtype, -1, 0 if name.endswith("/values") else layout.rows)
            dtype = piece.dtype if piece.itemsize > slot.dtype.itemsize else slot.dtype
            fits &= dtype == slot.dtype and slot.used + len(piece) <= slot.room
            roomy[name] = _Slot(dtype, int(growth * (slot.used + len(piece))), slot.used)
        if not fits:
            layout = self._rebuild(layout.header, roomy, layout)
        with open(self.path, "r+b") as stream:
            for name, piece in pieces.items():
                _write(stream, layout.slots[name], layout.slots[name].used, piece)
            _sync(stream)
            _write(stream, layout.counter, 0, np.array([rows]))
            _sync(stream)
        slots = {name: replace(slot, used=slot.used + len(pieces[name])) for name, slot in layout.slots.items()}
        self._last_written = self._fingerprint(), replace(layout, slots=slots, rows=rows)

    def trim(self, header: Mapping[str, Any]) -> None:
        """Give up the spare room, so that every dataset holds just what counts, and set a new header."""
        layout = self._layout()
        self._rebuild(header, {name: replace(slot, room=slot.used) for name, slot in layout.slots.items()}, layout)

    def blocks(self) -> Iterator[Block]:
        """Every row, some megabytes at a time."""
        with open_file(self.path, self.kind) as file:
            rows = int(file["rows"][()])
            step = max(1, rows * 16 * _BLOCK_BYTES // Path(self.path).stat().st_size)
            for start in range(0, rows, step):
                yield _read_block(file, start, min(start + step, rows))

    def empty_block(self) -> Block:
        """The columns, with no rows."""
        with open_file(self.path, self.kind) as file:
            return _read_block(file, 0, 0)

    def _fingerprint(self) -> tuple[int, ...]:
        status = os.stat(self.path)
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _layout(self) -> _Layout:
        known, self._last_written = self._last_written, None  # forgotten until the coming write has succeeded
        if known and known[0] == self._fingerprint():
            return known[1]
        with open_file(self.path, self.kind) as file:
            rows, slots = int(file["rows"][()]), {}
            for name in _datasets(file):
                used = int(file[name].parent["ends"][rows - 1]) if name.endswith("/values") and rows else rows
                slots[name] = self._slot(file[name], used)
            return _Layout(read_group(file["header"]), slots, rows, self._slot(file["rows"], 1))

    def _slot(self, dataset: h5py.Dataset, used: int) -> _Slot:
        offset = dataset.id.get_offset()
        if offset is None and dataset.size:
            raise ValueError(f"{self.path} has been repacked, so rows cannot be added to it: copy it with `cln merge`")
        return _Slot(dataset.dtype, dataset.size, used, offset or 0)

    def _rebuild(self, header: Mapping[str, Any], slots: Mapping[str, _Slot], old: _Layout | None) -> _Layout:
        """Replace the file by one with this much room, and the `old` one's rows."""
        image, rows = _Structure(), old.rows if old else 0
        with h5py.File(image, "w", track_order=True) as file:
            stamp(file, self.kind)
            write_group(file, {"header": header, "rows": rows})
            placed = {name: self._slot(_reserve(file, name, slot), slot.used) for name, slot in slots.items()}
            layout = _Layout(header, placed, rows, self._slot(file["rows"], 1))
        with replacing(self.path) as aside, aside.open("r+b") as stream:
            for offset, data in image.patches:
                stream.seek(offset)
                stream.write(data)
            stream.truncate(image.size)
            if old:
                with open(self.path, "rb") as source:
                    for name, slot in old.slots.items():
                        _copy(source, slot, stream, placed[name])
        self._last_written = self._fingerprint(), layout
        return layout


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


def _read_block(file: h5py.File, start: int, stop: int) -> Block:
    block: Block = {}
    for name in _datasets(file):
        group, _, leaf = name.rpartition("/")
        if leaf == "ends":
            bounds = np.append(file[name][start - 1] if start else 0, file[name][start:stop])
            block[group] = Ragged(file[group]["values"][bounds[0] : bounds[-1]], np.diff(bounds))
        elif leaf != "values":
            block[name] = file[name][start:stop]
    return block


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


def _copy(source: BinaryIO, old: _Slot, stream: BinaryIO, new: _Slot) -> None:
    source.seek(old.offset)
    step = _BLOCK_BYTES // new.dtype.itemsize
    for start in range(0, old.used, step):
        count = min(step, old.used - start)
        _write(stream, new, start, np.frombuffer(source.read(count * old.dtype.itemsize), old.dtype, count))


def _sync(stream: BinaryIO) -> None:
    stream.flush()
    os.fsync(stream.fileno())
