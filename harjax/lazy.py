"""Imports on first use, so that each part of harjax loads only the libraries that it needs."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def lazy_exports(package: str, **homes: str) -> Callable[[str], Any]:
    """A module `__getattr__` that serves submodules, and each name in `homes` from its submodule."""

    def get(name: str) -> Any:
        if name in homes:
            return getattr(import_module(f"{package}.{homes[name]}"), name)
        if not name.startswith("_") and find_spec(f"{package}.{name}"):
            return import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return get
