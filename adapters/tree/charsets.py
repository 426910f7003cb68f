"""Sets of characters, as sorted and separate ranges of code points."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import groupby

Ranges = tuple[tuple[int, int], ...]

LAST = 0x10FFFF
_SURROGATES = ((0xD800, 0xDFFF),)  # UTF-8 cannot hold them


def union(ranges: Iterable[tuple[int, int]]) -> Ranges:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(high, merged[-1][1])
        else:
            merged.append((low, high))
    return tuple(merged)


def invert(ranges: Iterable[tuple[int, int]]) -> Ranges:
    taken = union((*ranges, *_SURROGATES))
    lows, highs = [0, *(high + 1 for _, high in taken)], [*(low - 1 for low, _ in taken), LAST]
    return tuple((low, high) for low, high in zip(lows, highs, strict=True) if low <= high)


def subtract(ranges: Ranges, removed: Ranges) -> Ranges:
    return invert(invert(ranges) + removed)


def of(chars: Iterable[str]) -> Ranges:
    return union((ord(char), ord(char)) for char in chars)


def contains(ranges: Ranges, char: str) -> bool:
    code = ord(char)
    return any(low <= code <= high for low, high in ranges)


def category(name: str) -> Ranges:
    """A Unicode general category such as `Lu`, or all those that begin with one letter."""
    return union(span for key, spans in _categories().items() if name in (key, key[0]) for span in spans)


@cache
def _categories() -> dict[str, list[tuple[int, int]]]:
    found = defaultdict(list)
    start = 0
    for key, run in groupby(map(unicodedata.category, map(chr, range(LAST + 1)))):
        end = start + len(list(run))
        found[key].append((start, end - 1))
        start = end
    return found
