"""Nested dictionaries of arrays, as versioned HDF5 files. docs/files.md gives the layout."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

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
    with open_file(path, *kinds) as file, _naming_damage(path):
        return file.attrs["kind"], read_group(file)


def stamp(file: h5py.File, kind: str) -> None:
    """Mark an open file as cln's."""
    file.attrs.update(format="cln", format_version=FORMAT_VERSION, kind=kind)


@contextmanager
def open_file(path: PathLike, *kinds: str) -> Iterator[h5py.File]:
    """Open a cln file of one of `kinds` for reading, refusing anything else by name."""
    with Path(path).open("rb") as stream:  # given a stream, HDF5 takes no file lock
        try:
            file = h5py.File(stream, "r")
        except OSError as error:
            raise ValueError(f"{path} is not a whole HDF5 file: {error}") from None
        with file:
            with _naming_damage(path):
                _check_stamp(path, file, kinds)
                links: list[tuple[str, object]] = []
                file.visititems_links(lambda *link: links.append(link))
                for name in (name for name, link in links if _leads_out(file, name, link)):
                    raise ValueError(f"{path}: {name} is a link to other data, which cln will not follow")
            yield file


@contextmanager
def _naming_damage(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (KeyError, OSError, RuntimeError, SystemError, TypeError, UnicodeError) as error:  # h5py raises them all
        raise ValueError(f"{path} is damaged: {error.__cause__ or error}") from None


def write_group(group: h5py.Group, tree: Mapping[str, Any]) -> None:
    """Store each value as a dataset (attributes have a size limit) and each mapping as a group."""
    for name, value in tree.items():
        if isinstance(value, Mapping):
            write_group(group.create_group(name, track_order=True), value)
        elif value is not None:
            array = np.asarray(value)
            group[name] = array.astype(h5py.string_dtype()) if array.dtype.kind in "UO" else array


def read_group(group: h5py.Group) -> Tree:
    """The inverse of `write_group`. Scalars come back as Python's, arrays of text as object arrays."""
    return {name: read_group(item) if isinstance(item, h5py.Group) else _read(item) for name, item in group.items()}


def _read(dataset: h5py.Dataset) -> Any:
    value = dataset.asstr()[()] if h5py.check_string_dtype(dataset.dtype) else dataset[()]
    return value.item() if isinstance(value, np.generic) else value


def _check_stamp(path: PathLike, file: h5py.File, kinds: tuple[str, ...]) -> None:
    if str(file.attrs.get("format")) != "cln" or not {"format_version", "kind"} <= file.attrs.keys():
        raise ValueError(f"{path} is an HDF5 file, but cln did not write it")
    if (version := file.attrs["format_version"]) > FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}, and this cln reads up to {FORMAT_VERSION}: upgrade cln")
    if (kind := file.attrs["kind"]) not in kinds:
        raise ValueError(f"{path} holds a {kind}, not a {' or '.join(kinds)}")


def _leads_out(file: h5py.File, name: str, link: object) -> bool:
    if not isinstance(link, h5py.HardLink):
        return True
    return isinstance(item := file[name], h5py.Dataset) and bool(item.external or item.is_virtual)
