"""The tree that every kind of grammar is read into. Nodes compare by identity, so sharing one is cheap.

Build nodes with the functions at the end, which simplify. They give `NOTHING` for a part that no text matches.
"""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from vocabridge.tree import charsets
from vocabridge.tree.charsets import Ranges
from vocabridge.tree.limits import spend


class Node:
    """The lengths are in characters, and `size` counts the atoms once repeats are written out.
    None of the three looks through a `Rule` or into JSON."""

    shortest: float = 1
    longest: float = 1
    size: int = 1

    @property
    def parts(self) -> tuple["Node", ...]:
        return ()


class Text(Node):
    def __init__(self, text: str) -> None:
        self.text = text
        self.shortest = self.longest = self.size = len(text)


@dataclass(eq=False)
class Chars(Node):
    ranges: Ranges


@dataclass(eq=False)
class Look(Node):
    """A lookahead or lookbehind, which anchors and word boundaries are too. Readers resolve these to a `Dfa`."""

    item: Node
    is_behind: bool
    is_negated: bool
    shortest = longest = 0

    @property
    def parts(self) -> tuple[Node, ...]:
        return (self.item,)


class Seq(Node):
    def __init__(self, items: tuple[Node, ...]) -> None:
        self.items = items
        self.shortest = self.longest = self.size = 0
        for item in items:
            self.shortest += item.shortest
            self.longest += item.longest
            self.size += item.size

    @property
    def parts(self) -> tuple[Node, ...]:
        return self.items


class Alt(Node):
    def __init__(self, items: tuple[Node, ...]) -> None:
        self.items = items
        self.shortest, self.longest, self.size = math.inf, 0, 0
        for item in items:
            if item.shortest < self.shortest:
                self.shortest = item.shortest
            if item.longest > self.longest:
                self.longest = item.longest
            self.size += item.size

    @property
    def parts(self) -> tuple[Node, ...]:
        return self.items


class Repeat(Node):
    def __init__(self, item: Node, least: int, most: int | None) -> None:
        self.item, self.least, self.most = item, least, most
        self.shortest = least and float(item.shortest) * least
        self.longest = item.longest and float(item.longest) * (math.inf if most is None else most)
        self.size = item.size * max(least, most or 1)

    @property
    def parts(self) -> tuple[Node, ...]:
        return (self.item,)


class Dfa(Node):
    """A deterministic finite automaton, for what a regex cannot say: intersections, exclusions and arithmetic.

    It starts in state 0. Each state has its edges, and its distance from a state where the text may end.
    """

    longest = math.inf

    def __init__(self, edges: tuple[tuple[tuple[Ranges, int], ...], ...], distances: tuple[int, ...]) -> None:
        self.edges, self.distances = edges, distances
        self.shortest = distances[0]
        self.size = sum(map(len, edges))


class Lexeme(Node):
    """A part without rules, to be matched as one regex.

    `mode` is KBNF's: `e` stops at the first match, and `ex` is any text in which there is no match.
    Neither matches empty text.
    """

    def __init__(self, item: Node, mode: str = "") -> None:
        self.item, self.mode = item, mode
        self.shortest, self.longest = (1, math.inf) if mode else (item.shortest, item.longest)

    @property
    def parts(self) -> tuple[Node, ...]:
        return (self.item,)


class Substring(Node):
    def __init__(self, text: str) -> None:
        self.text = text
        self.shortest, self.longest = 0, len(text)


class Rule(Node):
    """A nonterminal. Its body is set later, so that it can refer to itself."""

    longest = math.inf

    def __init__(self, body: Node | None = None) -> None:
        self.body = NOTHING if body is None else body

    @property
    def parts(self) -> tuple[Node, ...]:
        return (self.body,)


EMPTY: Node = Text("")
NOTHING: Node = Alt(())
ANY = Chars(charsets.invert(()))
ANY_TEXT = Repeat(ANY, 0, None)


def chars(ranges: Iterable[tuple[int, int]]) -> Node:
    valid = charsets.invert(charsets.invert(ranges))
    spend(4 + 4 * len(valid))
    return Chars(valid) if valid else NOTHING


def seq(*parts: Node | str) -> Node:
    spend(4 + len(parts))
    items = [Text(part) if isinstance(part, str) else part for part in parts if part and part is not EMPTY]
    if NOTHING in items:
        return NOTHING
    return Seq(tuple(items)) if len(items) > 1 else items[0] if items else EMPTY


def alt(parts: Iterable[Node]) -> Node:
    items = dict.fromkeys(parts)
    items.pop(NOTHING, None)
    spend(4 + len(items))
    return Alt(tuple(items)) if len(items) > 1 else next(iter(items), NOTHING)


def repeat(item: Node, least: int = 0, most: int | None = None) -> Node:
    if most is not None and most < least:
        return NOTHING
    if most == 0 or item is EMPTY:
        return EMPTY
    if item is NOTHING:
        return NOTHING if least else EMPTY
    spend(3)
    return item if least == most == 1 else Repeat(item, least, most)


def optional(item: Node) -> Node:
    return repeat(item, 0, 1)


def lexeme(*parts: Node | str) -> Node:
    item = seq(*parts)
    return item if item is NOTHING or isinstance(item, Text | Lexeme | Dfa) else Lexeme(item)


def rebuilt(node: Node, parts: list[Node]) -> Node:
    """A sequence, choice or repeat like this one, of other parts. A rule gives way to its body."""
    if isinstance(node, Repeat):
        return repeat(parts[0], node.least, node.most)
    return alt(parts) if isinstance(node, Alt) else seq(*parts) if parts else node


def walk(root: Node) -> list[Node]:
    return reachable([root], lambda node: node.parts)


def reachable[N: Hashable](starts: Iterable[N], following: Callable[[N], Iterable[N]]) -> list[N]:
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for node in found:
        for target in following(node):
            if target not in seen:
                seen.add(target)
                found.append(target)
    spend(len(found))
    return found
