"""The keys of a study file, and what each may hold."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

from cln.losses import Loss

TRAINING = ("loss", "ridge", "init", "max_epochs", "max_seconds", "target_loss", "target_max_error", "dtype")
NETWORK = {"mlp": ("layers", "activation", "output"), "rbf": ("layers", "metric", "output")}
TABLE = ("target", "ignore", "standardize", "text", "numbers", "separator", "decimal", "header_line", "encoding")
STUDY = ("trials", "seed", "problem", "method", *TRAINING)
PROBLEM = ("name", "label", "data", "trials", "architecture", *NETWORK["mlp"], "metric", *TABLE, *TRAINING)
METHOD = ("name", "label", "problems")


def is_unset(value: Any) -> bool:
    """Whether a value removes a setting. TOML has no None, so it says false."""
    return value is False or value is None


def _is_integer(value: Any, minimum: int = 0) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= minimum


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and float(value) >= 0


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and re.fullmatch(r"[^\x00-\x1f\x7f-\x9f]+", value) is not None


def _is_list(value: Any, of: Callable[[Any], bool]) -> bool:
    return isinstance(value, list | tuple) and len(value) > 0 and all(map(of, value))


_RULES: dict[tuple[str, ...], tuple[str, Callable[[Any], bool]]] = {
    ("trials",): ("a whole number from 1", lambda value: _is_integer(value, 1)),
    ("seed", "max_epochs", "header_line"): ("a whole number from 0", _is_integer),
    ("ridge",): ("a number from 0", _is_number),
    ("max_seconds", "target_loss", "target_max_error"): (
        "a number from 0, or false for none",
        lambda value: is_unset(value) or _is_number(value),
    ),
    ("name", "label", "activation", "output", "dtype", "decimal", "encoding"): ("one line of text", _is_text),
    ("loss",): (
        'a name, or a table such as { name = "huber", delta = 0.5 }',
        lambda value: _is_text(value) or isinstance(value, Mapping | Loss),
    ),
    ("separator",): ("text", lambda value: isinstance(value, str)),
    ("target", "ignore", "text", "numbers", "problems"): (
        "a name in quotes, or a list of them",
        lambda value: value == [] or _is_text(value) or _is_list(value, _is_text),
    ),
    ("architecture",): ('"mlp" or "rbf"', lambda value: value in tuple(NETWORK)),
    ("layers",): ("a list of sizes, such as [4, 4, 1]", lambda value: _is_list(value, lambda n: _is_integer(n, 1))),
    ("standardize",): ("true or false", lambda value: isinstance(value, bool)),
    ("init",): (
        'such as ["uniform", 0.5], or false for the library\'s own',
        lambda value: is_unset(value) or (isinstance(value, list | tuple) and len(value) == 2),
    ),
    ("problem", "method"): (
        "one or more tables, each headed in double brackets",
        lambda value: _is_list(value, lambda entry: isinstance(entry, Mapping)),
    ),
}


def check_name(what: str, name: str, known: Collection[str]) -> None:
    """Refuse a `name` that is not `known`, suggesting the nearest."""
    if name not in known:
        nearest = difflib.get_close_matches(str(name).lower(), known, n=1)
        advice = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(known)}"
        raise ValueError(f"unknown {what} {name!r}: {advice}")


def check_key(what: str, key: str, known: Collection[str]) -> None:
    """Like `check_name`, but says where a key belongs if it is right for another part of the file."""
    if key not in known:
        for home, its_keys in (("at the top, before the first [[...]]", STUDY), ("under a [[problem]]", PROBLEM)):
            if key in its_keys:
                raise ValueError(f"{key} belongs {home}")
    check_name(what, key, known)


def check_entry(entry: Mapping[str, Any], known: Collection[str]) -> None:
    """Refuse a key that is not `known`, or a value of the wrong kind."""
    for key, value in entry.items():
        check_key("key", key, known)
        for keys, (wanted, accepts) in _RULES.items():
            if key in keys and not accepts(value):
                raise ValueError(f"{key} must be {wanted}, not {value!r}")


def as_label(text: str) -> str:
    """A label in one spelling. Its accents may be saved in two ways, which must not change a seed."""
    return unicodedata.normalize("NFC", text)


def as_list(value: Any) -> list[Any]:
    """One name or several, as a list."""
    return [value] if isinstance(value, str) else list(value)


@contextmanager
def within(place: object) -> Iterator[None]:
    """Put `place` before the message of a mistake. A setting of the wrong type is such a mistake."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(f"{place}: {error}") from None
