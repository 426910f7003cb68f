"""The places in a grammar where a character can stand, and which can be neighbours.

It ignores counts and which use of a rule it is in, so it may allow too many neighbours but never too few.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cache
from itertools import pairwise

from vocabridge.limits import spend
from vocabridge.rewriting import automata
from vocabridge.rewriting.charsets import Ranges
from vocabridge.rewriting.expressions import (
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

PlaceSet = frozenset[int]

_WIDE_FORK = 5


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


def _places_among(nodes: Iterable[Hashable]) -> PlaceSet:
    return frozenset(node for node in nodes if isinstance(node, int))


def _neighbours(links: Iterable[tuple[Hashable, Hashable]]) -> Callable[[PlaceSet], PlaceSet]:
    following = defaultdict(list)
    for first, second in links:
        following[first].append(second)

    def explore(starts: Iterable[Hashable], is_stop: Callable[[Hashable], bool]) -> list[Hashable]:
        return list(filter(is_stop, reachable(starts, lambda node: () if is_stop(node) else following[node])))

    def is_place_or_fork(node: Hashable) -> bool:
        return isinstance(node, int) or len(following[node]) >= _WIDE_FORK

    # Many places lead to the same wide fork, such as the end of a shared rule, so its neighbours are found only once.
    @cache
    def beyond(fork: Hashable) -> PlaceSet:
        return _places_among(explore([fork], lambda node: isinstance(node, int)))

    @cache
    def near(place: int) -> list[Hashable]:
        return explore(following[place], is_place_or_fork)

    def neighbours(places: PlaceSet) -> PlaceSet:
        nodes = {node for place in places for node in near(place)}
        found = [beyond(node) for node in nodes if not isinstance(node, int)]
        spend(len(places) // 4 + len(nodes) // 4 + sum(map(len, found)) // 32)
        return _places_among(nodes).union(*found)

    return neighbours
