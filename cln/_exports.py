"""Packages whose names load on first use, so that nobody waits for a library that their work does not need."""

import ast
import importlib
import sys
from collections.abc import Callable
from typing import Any


def lazily(package: str) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """A package's `__getattr__`, `__dir__` and `__all__`, for the imports under its `if TYPE_CHECKING`."""
    module: Any = sys.modules[package]
    source = module.__spec__.loader.get_source(package)
    (block,) = (node for node in ast.parse(source).body if isinstance(node, ast.If))
    imports = (node for node in block.body if isinstance(node, ast.ImportFrom))
    homes = {alias.name: str(node.module) for node in imports for alias in node.names}

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        if homes[name] == package:
            return importlib.import_module(f"{package}.{name}")
        return vars(module).setdefault(name, getattr(importlib.import_module(homes[name]), name))

    return load, lambda: list(homes), list(homes)
