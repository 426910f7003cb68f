"""The tree that every kind of grammar is read into. Nodes compare by identity, so sharing one is cheap."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from vocabridge.tree import charsets
from vocabridge.tree.limits import spend

N = TypeVar("N", bound=Hashable)


class Node:
    """The lengths are in characters, and `size` counts the atoms once repeats are written out.
    None of the three looks through a `Rule`."""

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
    ranges: charsets.Ranges


@dataclass(eq=False)
class Opaque(Node):
    """One character from a class that only Rust's regex engine can evaluate."""

    source: str


@dataclass(eq=False)
class Assertion(Node):
    """An anchor or a word boundary, as Rust writes it."""

    source: str
    shortest = longest = 0


@dataclass(eq=False)
class Lookahead(Node):
    item: Node
    negated: bool
    shortest = longest = 0


class Seq(Node):
    def __init__(self, items: tuple[Node, ...]) -> None:
        self.items = items
        self.shortest = sum(item.shortest for item in items)
        self.longest = sum(item.longest for item in items)
        self.size = sum(item.size for item in items)

    @property
    def parts(self) -> tuple[Node, ...]:
        return self.items


class Alt(Node):
    def __init__(self, items: tuple[Node, ...]) -> None:
        self.items = items
        self.shortest = min((item.shortest for item in items), default=math.inf)
        self.longest = max((item.longest for item in items), default=0)
        self.size = sum(item.size for item in items)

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


class Lexeme(Node):
    """A part without rules, to be matched as one regex if its automaton is small enough.

    `mode` is KBNF's: `e` stops at the first match, and `ex` is any text in which there is no match.
    Neither matches empty text.
    """

    def __init__(self, item: Node, mode: str = "") -> None:
        self.item, self.mode = item, mode
        self.shortest, self.longest = (1, math.inf) if mode else (item.shortest, item.longest)

    @property
    def parts(self) -> tuple[Node, ...]:
        return (self.item,)


@dataclass(eq=False)
class Substring(Node):
    text: str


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
START, END = Assertion(r"\A"), Assertion(r"\z")
ANY = Chars(charsets.invert(()))


def chars(ranges: Iterable[tuple[int, int]]) -> Node:
    valid = charsets.invert(charsets.invert(ranges))
    spend(4 + 4 * len(valid))
    return Chars(valid) if valid else NOTHING


def seq(*parts: Node | str) -> Node:
    spend(4 + len(parts))
    items = tuple(Text(part) if isinstance(part, str) else part for part in parts if part not in ("", EMPTY))
    if NOTHING in items:
        return NOTHING
    return Seq(items) if len(items) > 1 else items[0] if items else EMPTY


def alt(parts: Iterable[Node]) -> Node:
    items = tuple(dict.fromkeys(part for part in parts if part is not NOTHING))
    spend(4 + len(items))
    return Alt(items) if len(items) > 1 else items[0] if items else NOTHING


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
    return item if item is NOTHING or isinstance(item, Text | Lexeme) else Lexeme(item)


def walk(root: Node) -> list[Node]:
    return reachable([root], lambda node: node.parts)


def reachable(starts: Iterable[N], following: Callable[[N], Iterable[N]]) -> list[N]:
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for node in found:
        for target in following(node):
            if target not in seen:
                seen.add(target)
                found.append(target)
    spend(len(found))
    return found
