"""Regexes for sets of numbers with a fixed count of digits, such as the codes in escapes and in UTF-8."""

from collections import defaultdict
from collections.abc import Callable

from vocabridge.tree import charsets
from vocabridge.tree.charsets import Ranges
from vocabridge.tree.limits import spend
from vocabridge.tree.nodes import EMPTY, Node, alt, repeat, seq


def numerals(ranges: Ranges, base: int, count: int, write_digits: Callable[[Ranges], Node]) -> Node:
    """These numbers in `count` digits. `write_digits` gives the characters for some values of one digit."""
    if ranges == ((0, base**count - 1),):
        return repeat(write_digits(((0, base - 1),)), count, count) if count else EMPTY
    groups = by_quotient(ranges, base ** (count - 1))
    return alt(seq(write_digits(firsts), numerals(rests, base, count - 1, write_digits)) for firsts, rests in groups)


def by_quotient(ranges: Ranges, divisor: int) -> list[tuple[Ranges, Ranges]]:
    """Divide each number, and group the quotients that have the same remainders.

    With a divisor of 10, the range 7-32 gives (0, 7-9), (1-2, 0-9) and (3, 0-2).
    """
    spend(10 + 4 * len(ranges))
    remainders: dict[int, list[tuple[int, int]]] = defaultdict(list)
    quotients: dict[Ranges, list[tuple[int, int]]] = defaultdict(list)
    for low, high in ranges:
        first, last = low // divisor, high // divisor
        for quotient in {first, last}:
            start = quotient * divisor
            remainders[quotient].append((max(low - start, 0), min(high - start, divisor - 1)))
        if last - first > 1:
            quotients[((0, divisor - 1),)].append((first + 1, last - 1))
    for quotient, found in remainders.items():
        quotients[tuple(found)].append((quotient, quotient))
    return [(charsets.union(found), rests) for rests, found in quotients.items()]
