"""The places in a grammar where a character can stand, and which can be neighbours.

It ignores counts and which use of a rule it is in, so it may allow too many neighbours but never too few.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cache
from itertools import pairwise

from vocabridge.kbnf_source import automata
from vocabridge.kbnf_source.charsets import Ranges
from vocabridge.kbnf_source.expressions import (
    ANY,
    Chars,
    Expr,
    Lexeme,
    Opaque,
    Repeat,
    Seq,
    Substring,
    Text,
    reachable,
    walk,
)
from vocabridge.limits import spend

PlaceSet = frozenset[int]


class Places:
    """Places are ints. Between them lie junctions, which are the two ends of each expression."""

    def __init__(self, root: Expr, evaluate: Callable[[str], Ranges]) -> None:
        self._evaluate = evaluate
        self._count = 0
        self._edges: list[automata.Edge[int]] = []
        self._links: list[tuple[Hashable, Hashable]] = []
        for node in walk(root):
            self._link(node)
        self.everywhere = frozenset(range(self._count))
        self.by_character = list(automata.overlay(self._edges))  # ranges of code points, with the places for each
        self.after = _neighbours(self._links)
        self.before = _neighbours((second, first) for first, second in self._links)

    def _place(self, ranges: Ranges) -> int:
        spend(len(ranges))
        self._edges += [(low, high, self._count) for low, high in ranges]
        self._count += 1
        return self._count - 1

    def _chain(self, *stops: Hashable) -> None:
        spend(2 * len(stops))
        self._links += pairwise(stops)

    def _link(self, node: Expr) -> None:
        start, end = (node, "start"), (node, "end")
        match node:
            case Text():
                self._chain(start, *(self._place(((code, code),)) for code in map(ord, node.text)), end)
            case Substring():
                spend(2 * len(node.text))
                places = [self._place(((code, code),)) for code in map(ord, node.text)]
                self._links += [(start, end), *pairwise(places)]
                self._links += [link for place in places for link in ((start, place), (place, end))]
            case Chars() | Opaque():
                self._chain(
                    start, self._place(node.ranges if isinstance(node, Chars) else self._evaluate(node.source)), end
                )
            case Seq():
                stops = [start, *((part, side) for part in node.parts for side in ("start", "end")), end]
                self._links += zip(stops[::2], stops[1::2], strict=True)
            case _:
                self._links += [
                    link for part in node.parts for link in ((start, (part, "start")), ((part, "end"), end))
                ]
        if isinstance(node, Repeat):
            self._links += [(start, end)] * (not node.least) + [((node.item, "end"), start)] * (node.most != 1)
        elif isinstance(node, Lexeme) and node.mode == "ex":  # any text, in which a match may begin anywhere
            self._chain(start, self._place(ANY.ranges), end, start)
        elif (
            isinstance(node, Lexeme) and node.mode == "e"
        ):  # a match cuts other paths off, so its own must stay in view
            rest = self._place(ANY.ranges)
            self._chain(end, rest, rest)


def _neighbours(links: Iterable[tuple[Hashable, Hashable]]) -> Callable[[PlaceSet], PlaceSet]:
    following = defaultdict(list)
    for first, second in links:
        following[first].append(second)

    @cache
    def through(junction: Hashable) -> PlaceSet:
        found = reachable([junction], lambda stop: () if isinstance(stop, int) else following[stop])
        return frozenset(stop for stop in found if isinstance(stop, int))

    def next_fork(stop: Hashable) -> Hashable:
        """Many places lead to the same fork, whose neighbours are then found only once."""
        for _ in range(8):
            if not isinstance(stop, int) and len(following[stop]) == 1:
                (stop,) = following[stop]
        return stop

    @cache
    def forks(place: int) -> list[Hashable]:
        return list(map(next_fork, following[place]))

    def neighbours(places: PlaceSet) -> PlaceSet:
        sets = [through(fork) for fork in {fork for place in places for fork in forks(place)}]
        spend(len(places) // 4 + sum(map(len, sets)) // 32)
        return frozenset().union(*sets)

    return neighbours
