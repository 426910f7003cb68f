"""Sequences that reach the same state of a grammar share what the backend said about it."""

from collections.abc import Callable
from functools import lru_cache
from hashlib import blake2b
from itertools import count
from typing import Any

_MAX_STATES = 4096
_LONGEST_KEY = 256

_serials = count()


class State:
    """What is known about one key. The first sequence to get there fills it in."""

    can_stop: bool | None = None  # None until a backend has accepted the way here
    mask: bytes | None = None


state_at: Callable[[bytes], State] = lru_cache(maxsize=_MAX_STATES)(lambda key: State())


class Place:
    """Where one sequence is. Two places have the same key only if the same tokens can follow both."""

    __slots__ = ("key",)

    def __init__(self, key: bytes) -> None:
        self.key = key


class Trails:
    """The places of one grammar. These are the same only if the same tokens led there, which is always right."""

    def __init__(self) -> None:
        self.start = Place(b"%d:" % next(_serials))  # no key of another grammar begins like this

    def after(self, place: Any, token_id: int) -> Place:
        return Place(shortened(place.key + token_id.to_bytes(3, "little")))


def shortened(key: bytes) -> bytes:
    """The key, or a digest that stands for it, so that keys do not grow with the text."""
    return key if len(key) <= _LONGEST_KEY else b"#" + blake2b(key, digest_size=20).digest()
