"""Caches that belong to an owner, such as a vocabulary or a compiled grammar, and share one limit in bytes."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import count
from typing import Any
from weakref import WeakSet

DEFAULT_MAX_BYTES = 256_000_000
_LEAST_ROOM = 1_000_000  # whatever the limit, or a step could lose its own work over and over
_ENTRY_BYTES = 200
_CLOCK = count()


@dataclass(slots=True)
class _Entry:
    value: Any
    size: int
    last_use: int


class Cache:
    """Holds only what can be worked out again, so any thread may empty it at any moment.

    A cache `is_costly` if its contents take long to rebuild. Those give up values last, the oldest first,
    and one that `is_bulky` is emptied first. `most` bounds how many values `get` keeps.
    """

    def __init__(self, is_costly: bool = False, most: int | None = None, is_bulky: bool = False) -> None:
        self.is_costly, self.is_bulky = is_costly, is_bulky
        self.most = most
        self.size = 0
        self._values: OrderedDict[Hashable, _Entry] = OrderedDict()
        self._tables: list[dict[Any, Any]] = []
        MEMORY.add(self)

    def get[T](self, key: Hashable, build: Callable[[], T], size: int | Callable[[T], int] = 0) -> T:
        """The value under this key, which is built if need be. `size` estimates its bytes."""
        with MEMORY.lock:
            if entry := self._values.get(key):
                self._values.move_to_end(key)
                entry.last_use = next(_CLOCK)
                found: T = entry.value
                return found
        value = build()
        weight = _ENTRY_BYTES + (size if isinstance(size, int) else size(value))
        with MEMORY.lock:
            self.drop(key)  # another thread may have built it too
            self._values[key] = _Entry(value, weight, next(_CLOCK))
            self.charge(weight)
            while self.most is not None and len(self._values) > self.most:
                self.drop_oldest()
        return value

    def drop(self, key: Hashable) -> None:
        with MEMORY.lock:
            if entry := self._values.pop(key, None):
                self.size -= entry.size

    @property
    def oldest_use(self) -> int:
        return next((entry.last_use for entry in self._values.values()), -1)

    def drop_oldest(self) -> None:
        if self._values:
            self.drop(next(iter(self._values)))
        else:
            self.clear()

    def table(self) -> dict[Any, Any]:
        """A plain dict for hot paths, which is emptied with the cache. Whoever fills it calls `charge`."""
        self._tables.append({})
        return self._tables[-1]

    def charge(self, size: int) -> None:
        self.size += size
        MEMORY.room -= size
        if MEMORY.room < 0:
            MEMORY.make_room()

    def clear(self) -> None:
        with MEMORY.lock:
            self.size = 0
            self._values.clear()
            for table in self._tables:
                table.clear()


class Scratch(Cache):
    """For work that is bounded in other ways, and needs its tables to stay whole until it is done."""

    def __init__(self) -> None:
        self._tables = []

    def charge(self, size: int) -> None:
        pass


class Memory:
    """Keeps all caches under one limit. It refers to them weakly, so each goes with its owner."""

    def __init__(self) -> None:
        self.max_bytes = DEFAULT_MAX_BYTES
        self.room = 0  # how much the caches may grow before they are added up again
        self.lock = threading.RLock()
        self._caches: WeakSet[Cache] = WeakSet()

    @property
    def size(self) -> int:
        with self.lock:
            return sum(cache.size for cache in self._caches)

    def add(self, cache: Cache) -> None:
        with self.lock:
            self._caches.add(cache)

    def clear(self) -> None:
        with self.lock:
            for cache in list(self._caches):
                cache.clear()
            self.room = 0

    def make_room(self) -> None:
        with self.lock:
            if self.size + _LEAST_ROOM > self.max_bytes:
                self._shrink_to(self.max_bytes * 7 // 8)
            self.room = max(self.max_bytes - self.size, _LEAST_ROOM)

    def _shrink_to(self, size: int) -> None:
        for cache in list(self._caches):
            if cache.is_bulky:
                cache.clear()
        if self.size > size:
            # These refer to each other's contents, so emptying just some of them would free little.
            for cache in list(self._caches):
                if not cache.is_costly:
                    cache.clear()
        while self.size > size:
            if filled := [cache for cache in self._caches if cache.size]:  # a collection may have taken the last
                min(filled, key=lambda cache: cache.oldest_use).drop_oldest()


MEMORY = Memory()
