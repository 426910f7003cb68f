"""Sets of characters, as sorted and separate ranges of code points."""

from collections.abc import Iterable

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


def intersect(ranges: Ranges, others: Ranges) -> Ranges:
    return invert(invert(ranges) + invert(others))


def within(ranges: Ranges, first: int, last: int) -> Ranges:
    return tuple((max(low, first), min(high, last)) for low, high in ranges if low <= last and high >= first)


def shifted(ranges: Ranges, offset: int) -> Ranges:
    return tuple((low + offset, high + offset) for low, high in ranges)


def of(chars: Iterable[str]) -> Ranges:
    return union((ord(char), ord(char)) for char in chars)


def contains(ranges: Ranges, char: str) -> bool:
    code = ord(char)
    return any(low <= code <= high for low, high in ranges)
