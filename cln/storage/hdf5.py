"""Nested dictionaries of arrays, as versioned HDF5 files. docs/files.md gives the layout."""

import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np
from h5py import h5d, h5g, h5l, h5o, h5p, h5s

from cln.storage.atomic import PathLike, replacing

FORMAT_VERSION = 1

Tree = dict[str, Any]
"""Values are trees, numbers, strings or arrays of either. None is left out."""


def write_tree(path: PathLike, kind: str, tree: Mapping[str, Any]) -> None:
    """Write `tree` to `path` as a cln file of this `kind`, replacing any file there in one step."""
    # Built in memory, so that a full disk is a plain OSError and HDF5 takes no file lock.
    image = io.BytesIO()
    with h5py.File(image, "w", track_order=True) as file:
        stamp(file, kind)
        write_group(file, tree)
    with replacing(path) as aside:
        aside.write_bytes(image.getbuffer())


def read_tree(path: PathLike, *kinds: str) -> tuple[str, Tree]:
    """Return the kind and content of a cln file, which must be one of `kinds`."""
    with _opened(path) as file, _naming_damage(path):
        return _kind(file, kinds), read_group(file)


def stamp(file: h5py.File, kind: str) -> None:
    """Mark an open file as cln's."""
    file.attrs.update(format="cln", format_version=FORMAT_VERSION, kind=kind)


@contextmanager
def open_file(path: PathLike, *kinds: str) -> Iterator[h5py.File]:
    """Open a cln file of one of `kinds` for reading, refusing anything else by name."""
    with _opened(path) as file:
        with _naming_damage(path):
            _kind(file, kinds)
            _walk(file.id, lambda _: None)
        yield file


@contextmanager
def _opened(path: PathLike) -> Iterator[h5py.File]:
    with open(path, "rb") as stream:  # given a stream, HDF5 takes no file lock
        try:
            file = h5py.File(stream, "r")
        except OSError as error:
            raise ValueError(f"{path} is not a whole HDF5 file: {error}") from None
        with file:
            yield file


class _Refusal(Exception):
    """What is wrong with a sound HDF5 file, as the rest of a sentence that starts with its name."""


@contextmanager
def _naming_damage(path: PathLike) -> Iterator[None]:
    try:
        yield
    except _Refusal as refusal:
        raise ValueError(f"{path} {refusal}") from None
    except (KeyError, OSError, RuntimeError, SystemError, TypeError, ValueError) as error:  # h5py raises them all
        raise ValueError(f"{path} is damaged: {error.__cause__ or error}") from None


def write_group(group: h5py.Group, tree: Mapping[str, Any]) -> None:
    """Store each value as a dataset (attributes have a size limit) and each mapping as a group."""
    for name, value in tree.items():
        if isinstance(value, Mapping):
            write_group(group.create_group(name, track_order=True), value)
        elif value is not None:
            array = np.asarray(value)
            try:
                group[name] = array.astype(h5py.string_dtype()) if array.dtype.kind in "UO" else array
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"{name} cannot be saved, as a file holds only numbers, and text without NUL ({error}): "
                    "convert such values, and fit again"
                ) from None


def read_group(group: h5py.Group) -> Tree:
    """The inverse of `write_group`. Scalars come back as Python's, arrays of text as object arrays."""
    return _walk(group.id, _read)


def _walk(group: h5g.GroupID, read: Callable[[h5d.DatasetID], Any]) -> Tree:
    """Apply `read` to each dataset, refusing links. h5py's high-level objects would take three times as long."""
    tree = {}
    for name in group:
        item = h5o.open(group, name) if group.links.get_info(name).type == h5l.TYPE_HARD else None
        if isinstance(item, h5g.GroupID):
            tree[name.decode()] = _walk(item, read)
        elif isinstance(item, h5d.DatasetID) and _is_in_the_file(item.get_create_plist()):
            tree[name.decode()] = read(item)
        else:
            raise _Refusal(f"has a link to other data, {name.decode()!r}, which cln will not follow")
    return tree


def _is_in_the_file(storage: h5p.PropDCID) -> bool:
    return storage.get_layout() != h5d.VIRTUAL and not storage.get_external_count()


def _read(dataset: h5d.DatasetID) -> Any:
    array = np.zeros(dataset.shape, dataset.dtype)
    dataset.read(h5s.ALL, h5s.ALL, array)
    if array.dtype.kind in "OS":
        array = np.array([bytes.decode(text) for text in array.flat], object).reshape(array.shape)
    return array if array.ndim else array.item()


def _kind(file: h5py.File, kinds: tuple[str, ...]) -> str:
    maker, version, kind = map(file.attrs.get, ("format", "format_version", "kind"))
    if str(maker) != "cln" or version is None or kind is None:
        raise _Refusal("is an HDF5 file, but cln did not write it")
    if version > FORMAT_VERSION:
        raise _Refusal(f"has format version {version}, and this cln reads up to {FORMAT_VERSION}: upgrade cln")
    if kind not in kinds:
        raise _Refusal(f"holds a {kind}, not a {' or '.join(kinds)}")
    return kind
