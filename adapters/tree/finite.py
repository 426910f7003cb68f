"""Finite automata over characters, for what a regex cannot say: intersections, exclusions and arithmetic."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

from vocabridge.errors import GrammarError
from vocabridge.tree.charsets import Ranges
from vocabridge.tree.limits import spend
from vocabridge.tree.nodes import (
    ANY,
    EMPTY,
    END,
    START,
    Alt,
    Chars,
    Lookahead,
    Node,
    Repeat,
    Rule,
    Seq,
    Text,
    alt,
    chars,
    reachable,
    repeat,
    seq,
)

S = TypeVar("S", bound=Hashable)
Edge = tuple[int, int, S]  # a range of code points, and where it leads


@dataclass
class Automaton:
    """Deterministic. It starts in state 0, and refuses a character that has no edge."""

    edges: list[list[Edge[int]]]
    final: list[bool]

    def accepts(self, text: str) -> bool:
        state: int | None = 0
        for code in map(ord, text):
            if state is not None:
                spend(1 + len(self.edges[state]) // 8)
                state = next((target for low, high, target in self.edges[state] if low <= code <= high), None)
        return state is not None and self.final[state]

    def to_rules(self, spell: Callable[[Ranges], Node] = chars) -> Node:
        """Each state becomes a rule for the texts that lead to it. That left recursion costs kbnf no memory."""
        incoming: list[dict[int, list[tuple[int, int]]]] = [defaultdict(list) for _ in self.edges]
        for source, edges in enumerate(self.edges):
            for low, high, target in edges:
                incoming[target][source].append((low, high))
        spelled = {ranges: spell(ranges) for ranges in {tuple(r) for sources in incoming for r in sources.values()}}
        rules = [Rule() for _ in self.edges]
        for state, sources in enumerate(incoming):
            ways = [seq(rules[source], spelled[tuple(ranges)]) for source, ranges in sources.items()]
            rules[state].body = alt(ways if state else [EMPTY, *ways])
        return alt(rule for rule, final in zip(rules, self.final, strict=True) if final)


_EVERYTHING = Automaton([[(low, high, 0) for low, high in ANY.ranges]], [True])


def explore(start: S, step: Callable[[S], Iterable[Edge[S]]], is_final: Callable[[S], bool]) -> Automaton:
    """The automaton of all the states that `step` can reach."""
    states, numbers, table = [start], {start: 0}, []
    for state in states:
        edges = []
        for low, high, target in step(state):
            if target not in numbers:
                numbers[target] = len(states)
                states.append(target)
            edges.append((low, high, numbers[target]))
        spend(10 + 2 * len(edges))
        table.append(edges)
    return Automaton(table, [is_final(state) for state in states])


def combine(wanted: Sequence[Automaton], unwanted: Sequence[Automaton] = ()) -> Automaton:
    """The texts that all of the first accept, and none of the second."""
    wanted = wanted or [_EVERYTHING]
    needed = frozenset(range(len(wanted)))
    return _product([*wanted, *unwanted], needed, needed.__eq__)


def overlaps(machines: Sequence[Automaton]) -> list[frozenset[int]]:
    """For every text there is, the indices of the machines that accept it."""
    found: dict[frozenset[int], None] = {}
    extra = frozenset([len(machines)])
    _product([*machines, _EVERYTHING], extra, lambda accepting: bool(found.setdefault(accepting - extra)))
    return list(found)


def _product(
    machines: Sequence[Automaton], needed: frozenset[int], is_final: Callable[[frozenset[int]], bool]
) -> Automaton:
    def step(state: frozenset[tuple[int, int]]) -> Iterator[Edge[frozenset[tuple[int, int]]]]:
        edges = ((low, high, (i, target)) for i, at in state for low, high, target in machines[i].edges[at])
        return (edge for edge in overlay(edges) if needed <= {i for i, _ in edge[2]})

    start = frozenset((i, 0) for i in range(len(machines)))
    return explore(start, step, lambda state: is_final(frozenset(i for i, at in state if machines[i].final[at])))


def overlay(edges: Iterable[Edge[S]]) -> Iterator[Edge[frozenset[S]]]:
    """Cut overlapping edges into separate ones, each with all of its targets."""
    changes: dict[int, list[Edge[S]]] = defaultdict(list)
    for edge in set(edges):
        changes[edge[0]].append(edge)
        changes[edge[1] + 1].append(edge)
    current: set[Edge[S]] = set()
    for low, end in pairwise(sorted(changes)):
        current.symmetric_difference_update(changes[low])
        spend(5 + len(changes[low]) + len(current) // 2)
        if current:
            yield low, end - 1, frozenset(target for _, _, target in current)


def substrings(text: str) -> Automaton:
    def step(ends: Sequence[int]) -> Iterator[Edge[Sequence[int]]]:
        spend(len(ends) // 2)
        following = defaultdict(list)
        for end in ends:
            if end < len(text):
                following[ord(text[end])].append(end + 1)
        return ((code, code, tuple(found)) for code, found in following.items())

    start: Sequence[int] = range(len(text))
    return explore(start, step, lambda _: True)


def from_expr(expr: Node) -> Automaton:
    nfa = Nfa()
    return nfa.determinize(nfa.add(expr, Nfa.DONE))


class Nfa:
    """Built from the end backwards, so that a lookahead knows what follows it."""

    DONE = 0

    def __init__(self) -> None:
        self.edges: list[list[Edge[int]]] = [[]]
        self._jumps: list[list[tuple[Node, int]]] = [[]]  # each is free, or needs the start or the end of the text
        self._open_loops = 0

    def add(self, expr: Node, then: int) -> int:
        """The state from which `expr` leads to `then`."""
        match expr:
            case Text():
                for code in map(ord, reversed(expr.text)):
                    then = self._state([(code, code, then)])
                return then
            case Chars():
                return self._state([(low, high, then) for low, high in expr.ranges])
            case Seq():
                for item in reversed(expr.items):
                    then = self.add(item, then)
                return then
            case Alt():
                return self._state([], [self.add(item, then) for item in expr.items])
            case Repeat():
                return self._repeat(expr, then)
            case Lookahead() if not self._open_loops:
                return self._lookahead(expr, then)
        if expr not in (START, END):
            raise GrammarError("a lookahead inside a repetition is not supported")
        return self._state([], [then], expr)

    def closure(self, states: Iterable[int], *places: Node) -> frozenset[int]:
        def jumps(state: int) -> list[int]:
            return [target for place, target in self._jumps[state] if place is EMPTY or place in places]

        found = frozenset(reachable(states, jumps))
        spend(4 + len(found))
        return found

    def step(self, states: frozenset[int]) -> Iterator[Edge[frozenset[int]]]:
        edges = list(overlay(edge for state in states for edge in self.edges[state]))
        closures = {targets: self.closure(targets) for targets in {edge[2] for edge in edges}}
        return ((low, high, closures[targets]) for low, high, targets in edges)

    def determinize(self, start: int) -> Automaton:
        return explore(self.closure([start], START), self.step, lambda at: self.DONE in self.closure(at, END))

    def _state(self, edges: list[Edge[int]], jumps: Iterable[int] = (), place: Node = EMPTY) -> int:
        spend(3 + len(edges))
        self.edges.append(edges)
        self._jumps.append([(place, target) for target in jumps])
        return len(self.edges) - 1

    def _repeat(self, expr: Repeat, then: int) -> int:
        state = self._state([], [then])
        if expr.most is None:
            self._open_loops += 1
            self._jumps[state].append((EMPTY, self.add(expr.item, state)))
            self._open_loops -= 1
        else:
            for _ in range(expr.most - expr.least):
                state = self._state([], [then, self.add(expr.item, state)])
        for _ in range(expr.least):
            spend(1)
            state = self.add(expr.item, state)
        return state

    def _lookahead(self, expr: Lookahead, then: int) -> int:
        rest, ahead = self.determinize(then), from_expr(seq(expr.item, repeat(ANY)))
        both = combine([rest], [ahead]) if expr.negated else combine([rest, ahead])
        first = len(self.edges)
        for edges, final in zip(both.edges, both.final, strict=True):
            self._state([(low, high, first + target) for low, high, target in edges], [self.DONE] * final)
        return first
