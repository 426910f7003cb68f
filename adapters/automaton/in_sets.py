"""For each set of characters and each column, the tokens whose character there is in the set, as the bits of an int."""

from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from vocabridge.automaton.alphabet import Alphabet
from vocabridge.masks import pack
from vocabridge.tree.limits import spend
from vocabridge.tree.terms import CharSet
from vocabridge.vocab.cache import Cache

Column = NDArray[np.unsignedinteger]  # for each token, the number of its character in the alphabet

_FEW_BOUNDS = 24
_NARROW = 2000  # tokens in a column
_INT_BYTES = 100


class InSet(dict[int, int]):
    """By column. Each is found when it is asked for, since most sets meet few."""

    def __init__(self, sets: "InSets", bounds: tuple[int, ...]) -> None:
        self._sets, self.bounds = sets, bounds

    def __missing__(self, column: int) -> int:
        self.update(self._sets.find(self.bounds, column))
        return self[column]


class InSets:
    """Few tokens are long, so the later columns are many and narrow. Those are looked at together."""

    def __init__(self, columns: list[Column], alphabet: Alphabet) -> None:
        self._alphabet = alphabet
        self._wide = [column for column in columns if len(column) > _NARROW]
        narrow = columns[len(self._wide) :]
        offsets = list(accumulate([(len(column) + 7) // 8 for column in narrow], initial=0))
        self._narrow_spans = list(pairwise(offsets))  # in bytes, once they are packed
        self._narrow = np.full(8 * offsets[-1], alphabet.blank)
        for offset, column in zip(offsets, narrow, strict=False):
            self._narrow[8 * offset :][: len(column)] = column
        self._cache = Cache(is_bulky=True)
        self._known: dict[CharSet, InSet] = self._cache.table()
        self._below: dict[tuple[int, int], int] = self._cache.table()

    def of(self, chars: CharSet) -> InSet:
        found = self._known.get(chars)
        if found is None:
            found = self._known[chars] = InSet(self, self._alphabet.bounds(chars))
            self._cache.charge(3 * _INT_BYTES + 40 * len(found.bounds))
        return found

    def find(self, bounds: tuple[int, ...], column: int) -> dict[int, int]:
        """By column: this one, and any others that come with it."""
        if column >= len(self._wide):
            packed = pack(_are_members(self._narrow, bounds))
            spend(20 + len(self._narrow_spans) // 4)
            self._cache.charge(len(packed) + _INT_BYTES * len(self._narrow_spans))
            spans = enumerate(self._narrow_spans, len(self._wide))
            return {column: int.from_bytes(packed[start:end], "little") for column, (start, end) in spans}
        if len(bounds) > _FEW_BOUNDS:
            return {column: self._kept(as_int(_are_members(self._wide[column], bounds)))}
        found = 0
        for bound in bounds:  # sets have many of these in common
            if (below := self._below.get((bound, column))) is None:
                below = self._below[bound, column] = self._kept(as_int(self._wide[column] < bound))
            found ^= below
        return {column: self._kept(found)}

    def _kept(self, tokens: int) -> int:
        spend(10)
        self._cache.charge(_INT_BYTES + tokens.bit_length() // 7)
        return tokens


def _are_members(numbers: NDArray[np.integer], bounds: tuple[int, ...]) -> NDArray[np.bool_]:
    is_member = np.zeros(max(bounds, default=0) + 1, bool)
    for low, end in zip(bounds[::2], bounds[1::2], strict=True):
        is_member[low:end] = True
    found: NDArray[np.bool_] = is_member.take(numbers, mode="clip")
    return found


def as_int(bits: NDArray[np.bool_]) -> int:
    return int.from_bytes(pack(bits), "little")


def as_bits(tokens: int, count: int) -> NDArray[np.bool_]:
    """At least one more than `count` of them."""
    packed = np.frombuffer(tokens.to_bytes(count // 8 + 1, "little"), np.uint8)
    return np.unpackbits(packed, bitorder="little").view(bool)
