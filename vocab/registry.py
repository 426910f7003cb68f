"""Names for loaders and backends, imported on first use."""

import pkgutil
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from .errors import Error


class Registry:
    """Built-in `module:function` targets, and those that other packages add to an entry-point group."""

    def __init__(self, group: str, builtin: dict[str, str], error: type[Error]) -> None:
        self._group = group
        self._error = error
        self._targets: dict[str, str | Callable[..., Any]] = dict(builtin)

    def register(self, name: str, function: Callable[..., Any]) -> None:
        self._targets[name] = function

    def __contains__(self, name: str) -> bool:
        return name in self._targets or name in self._plugins

    def __iter__(self) -> Iterator[str]:
        return iter(self._plugins | self._targets)

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self:
            raise self._error(f"{self._group} has no {name!r}; choose one of {sorted(self)}")
        target = self._targets.get(name) or self._plugins[name]
        if not isinstance(target, str):
            return target
        try:
            function: Callable[..., Any] = pkgutil.resolve_name(target)
        except Error:
            raise
        except Exception as error:
            raise self._error(f"cannot load {name!r} from {target}: {error!r}; reinstall its package") from error
        self._targets[name] = function
        return function

    @cached_property
    def _plugins(self) -> dict[str, str]:
        from importlib.metadata import entry_points  # slow to import, and built-in names never need it

        return {point.name: point.value for point in entry_points(group=self._group)}
