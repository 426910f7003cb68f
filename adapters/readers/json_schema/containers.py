"""The punctuation of JSON arrays and objects."""

from collections import defaultdict
from functools import cache
from typing import NamedTuple

from vocabridge.tree import charsets
from vocabridge.tree.nodes import EMPTY, NOTHING, Node, Rule, alt, chars, lexeme, repeat, seq


def whitespace(most: int) -> Node:
    return lexeme(repeat(chars(charsets.of(" \t\n\r")), 0, most))


class Member(NamedTuple):
    key: Node
    value: Node
    required: bool


class Containers:
    """No two runs of whitespace meet, so that each stays within its bound."""

    def __init__(self, max_whitespace: int) -> None:
        self._space = whitespace(max_whitespace)
        self._colon = seq(self._space, ":", self._space)
        self._comma = seq(self._space, ",", self._space)
        self._padded = cache(lambda item: seq(self._space, item, self._space))

    def pair(self, key: Node, value: Node) -> Node:
        return seq(key, self._colon, value)

    def array(self, first: list[Node], rest: Node, least: int, most: int | None) -> Node:
        ways, so_far = [self._space] * (not least), EMPTY
        for count, item in enumerate(first[:most], 1):
            so_far = Rule(seq(so_far, self._padded(item)))
            ways += [so_far] * (count >= least)
            so_far = seq(so_far, ",")
        ways.append(seq(so_far, self._list(rest, least, most, len(first))))
        return seq("[", alt(ways), "]")

    def distinct(self, items: list[Node], least: int, most: int | None) -> Node:
        """An array in which each item occurs at most once. It takes a rule for each subset."""
        subsets: list[Node] = [self._space]
        for subset in range(1, 1 << len(items)):
            lasts = [
                (subset ^ 1 << index, self._padded(item)) for index, item in enumerate(items) if subset >> index & 1
            ]
            subsets.append(Rule(alt(seq(subsets[others], ",", last) if others else last for others, last in lasts)))
        sizes = range(least, len(items) + 1 if most is None else most + 1)
        return seq("[", alt(rule for subset, rule in enumerate(subsets) if subset.bit_count() in sizes), "]")

    def object(self, members: list[Member], other_pair: Node, least: int, most: int | None) -> Node:
        """The members in their order, then any other pairs."""
        if other_pair is NOTHING and most is not None and most >= len(members):
            most = None
        highest = max(least, 1) if most is None else most + 1  # larger counts need not be told apart
        by_count: dict[int, Node] = {0: EMPTY}
        for key, value, required in members:
            ways = defaultdict(list)
            for count, before in by_count.items():
                ways[min(count + 1, highest)].append(
                    seq(before, self._comma if count else EMPTY, key, self._colon, value)
                )
                if not required:
                    ways[count].append(before)
            by_count = {count: Rule(alt(found)) if count else EMPTY for count, found in ways.items()}
        endings = []
        for count, listed in by_count.items():
            if count >= least and (most is None or count <= most):
                endings.append(self._padded(listed) if count else self._space)
            others = self._list(other_pair, least, most, count)
            endings.append(seq(self._padded(listed), ",", others) if count else others)
        return seq("{", alt(endings), "}")

    def _list(self, item: Node, least: int, most: int | None, taken: int) -> Node:
        """One or more items, after `taken` others. Each repeat ends at a comma, where kbnf can forget the item."""
        more = None if most is None else most - taken - 1
        return seq(repeat(seq(self._padded(item), ","), max(least - taken - 1, 0), more), self._padded(item))
