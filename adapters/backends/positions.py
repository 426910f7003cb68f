"""The positions in a grammar where a character can stand, and which can be neighbours.

It ignores counts and which use of a rule it is in, so it may allow too many neighbours but never too few.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache
from itertools import pairwise

from vocabridge.tree.charsets import Ranges
from vocabridge.tree.limits import spend
from vocabridge.tree.nodes import (
    ANY,
    Chars,
    Lexeme,
    Node,
    Repeat,
    Seq,
    Substring,
    Text,
    reachable,
    walk,
)

PositionSet = frozenset[int]

_WIDE_FORK = 5


class Positions:
    """Positions are ints. Between them lie junctions, which are the two ends of each expression."""

    def __init__(self, root: Node) -> None:
        self._count = 0
        self._edges: list[tuple[int, int, int]] = []
        self._links: list[tuple[Hashable, Hashable]] = []
        for node in walk(root):
            self._link(node)
        self.everywhere = frozenset(range(self._count))
        self.by_character = list(_overlay(self._edges))  # ranges of code points, with the positions for each
        self.after = _neighbours(self._links)
        self.before = _neighbours((second, first) for first, second in self._links)

    def _position(self, ranges: Ranges) -> int:
        spend(len(ranges))
        self._edges += [(low, high, self._count) for low, high in ranges]
        self._count += 1
        return self._count - 1

    def _chain(self, *stops: Hashable) -> None:
        spend(2 * len(stops))
        self._links += pairwise(stops)

    def _link(self, node: Node) -> None:
        start, end = (node, "start"), (node, "end")
        match node:
            case Text():
                self._chain(start, *(self._position(((code, code),)) for code in map(ord, node.text)), end)
            case Substring():
                spend(2 * len(node.text))
                positions = [self._position(((code, code),)) for code in map(ord, node.text)]
                self._links += [(start, end), *pairwise(positions)]
                self._links += [link for position in positions for link in ((start, position), (position, end))]
            case Chars():
                self._chain(start, self._position(node.ranges), end)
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
            self._chain(start, self._position(ANY.ranges), end, start)
        elif isinstance(node, Lexeme) and node.mode == "e":
            # A match cuts other paths off, so its own must stay in view.
            rest = self._position(ANY.ranges)
            self._chain(end, rest, rest)


def _overlay(edges: list[tuple[int, int, int]]) -> Iterator[tuple[int, int, PositionSet]]:
    """Cut overlapping ranges of code points into separate ones, each with all of its positions."""
    changes = defaultdict(list)
    for low, high, position in edges:
        changes[low].append(position)
        changes[high + 1].append(position)
    current: set[int] = set()
    for low, end in pairwise(sorted(changes)):
        current.symmetric_difference_update(changes[low])
        spend(5 + len(changes[low]) + len(current) // 2)
        if current:
            yield low, end - 1, frozenset(current)


def _positions_among(nodes: Iterable[Hashable]) -> PositionSet:
    return frozenset(node for node in nodes if isinstance(node, int))


def _neighbours(links: Iterable[tuple[Hashable, Hashable]]) -> Callable[[PositionSet], PositionSet]:
    following = defaultdict(list)
    for first, second in links:
        following[first].append(second)

    def explore(starts: Iterable[Hashable], is_stop: Callable[[Hashable], bool]) -> list[Hashable]:
        return list(filter(is_stop, reachable(starts, lambda node: () if is_stop(node) else following[node])))

    def is_position_or_fork(node: Hashable) -> bool:
        return isinstance(node, int) or len(following[node]) >= _WIDE_FORK

    # Many positions lead to one wide fork, such as the end of a shared rule, so its neighbours are found only once.
    @cache
    def beyond(fork: Hashable) -> PositionSet:
        return _positions_among(explore([fork], lambda node: isinstance(node, int)))

    @cache
    def near(position: int) -> list[Hashable]:
        return explore(following[position], is_position_or_fork)

    def neighbours(positions: PositionSet) -> PositionSet:
        nodes = {node for position in positions for node in near(position)}
        found = [beyond(node) for node in nodes if not isinstance(node, int)]
        spend(len(positions) // 4 + len(nodes) // 4 + sum(map(len, found)) // 32)
        return _positions_among(nodes).union(*found)

    return neighbours
