"""Finds stages and dataset builders by name, whether harjax ships them or a user adds them."""

import functools
import pkgutil
import re
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any

from harjax.errors import HarjaxError, unknown_name
from harjax.progress import note

PLUGINS = "harjax.plugins"  # the group of entry points whose modules register things


class UnregisteredError(HarjaxError):
    """Nothing is registered under a name. `wanted` names it, as "encoder.kind 'strided'"."""

    wanted: str


class Registry:
    """Things of one `sort`, by name. The shipped ones register themselves when the modules of `package` load.

    A name is only ever looked up. What is imported never depends on it, so a stored run cannot make harjax run code.
    """

    def __init__(self, sort: str, package: str) -> None:
        self._sort, self._package = sort, package
        self._entries: dict[str, Any] = {}

    def add(self, name: str, registered: Any) -> None:
        """A module may register a name again, as a notebook does when a cell is run twice."""
        if not registered.__module__.startswith("harjax."):
            _import_all(self._package)
        if (taken := self._entries.get(name)) and taken.__module__ != registered.__module__:
            raise HarjaxError(f"The {self._sort} '{name}' is taken by {taken.__module__}. Choose another name.")
        self._entries[name] = registered

    def __getitem__(self, name: str) -> Any:
        _import_all(self._package)
        if name not in self._entries and name not in self.all():
            error = UnregisteredError(unknown_name(self._sort, name, sorted(self._entries)))
            error.wanted = f"{self._sort} '{name}'"
            raise error
        return self._entries[name]

    def all(self) -> dict[str, Any]:
        """Those of installed plugins too."""
        _import_all(self._package)
        _import_plugins()
        return dict(self._entries)


def require_name(name: object, decorator: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII):
        raise HarjaxError(f'Write @harjax.{decorator}("name"), with a name of letters, digits and _, not {name!r}.')


@functools.cache
def _import_all(package: str) -> None:
    for module in pkgutil.iter_modules(import_module(package).__path__, f"{package}."):
        import_module(module.name)


@functools.cache
def _import_plugins() -> None:
    for plugin in entry_points(group=PLUGINS):
        try:
            plugin.load()
        except Exception as error:  # one broken plugin must not stop the others
            note(f"The plugin {plugin.value} failed to load: {type(error).__name__}: {error}")
