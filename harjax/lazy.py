"""Imports on first use, so that each part of harjax loads only the libraries that it needs."""

import ast
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def lazy_exports(package: str, file: str) -> tuple[Callable[[str], Any], list[str]]:
    """A package's `__getattr__` and `__all__`. They serve the names that its stub imports, and its submodules."""
    stub = ast.parse(Path(file).with_suffix(".pyi").read_bytes()).body
    homes = {alias.name: line.module for line in stub if isinstance(line, ast.ImportFrom) for alias in line.names}

    def get(name: str) -> Any:
        if home := homes.get(name):
            return getattr(import_module(home), name)
        if not name.startswith("_") and find_spec(f"{package}.{name}"):
            return import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return get, sorted(homes)
