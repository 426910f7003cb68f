"""The tree that every kind of grammar is read into. Nodes compare by identity, so sharing one is cheap."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

from vocabridge.limits import spend
from vocabridge.rewriting import charsets

N = TypeVar("N", bound=Hashable)


class Expr:
    """The lengths are in characters, and `size` counts the atoms once repeats are written out.
    None of the three looks through a `Rule`."""

    shortest: float = 1
    longest: float = 1
    size: int = 1

    @property
    def parts(self) -> tuple["Expr", ...]:
        return ()


class Text(Expr):
    def __init__(self, text: str) -> None:
        self.text = text
        self.shortest = self.longest = self.size = len(text)


@dataclass(eq=False)
class Chars(Expr):
    ranges: charsets.Ranges


@dataclass(eq=False)
class Opaque(Expr):
    """One character from a class that only Rust's regex engine can evaluate."""

    source: str


@dataclass(eq=False)
class Assertion(Expr):
    """An anchor or a word boundary, as Rust writes it."""

    source: str
    shortest = longest = 0


@dataclass(eq=False)
class Lookahead(Expr):
    item: Expr
    negated: bool
    shortest = longest = 0


class Seq(Expr):
    def __init__(self, items: tuple[Expr, ...]) -> None:
        self.items = items
        self.shortest = sum(item.shortest for item in items)
        self.longest = sum(item.longest for item in items)
        self.size = sum(item.size for item in items)

    @property
    def parts(self) -> tuple[Expr, ...]:
        return self.items


class Alt(Expr):
    def __init__(self, items: tuple[Expr, ...]) -> None:
        self.items = items
        self.shortest = min((item.shortest for item in items), default=math.inf)
        self.longest = max((item.longest for item in items), default=0)
        self.size = sum(item.size for item in items)

    @property
    def parts(self) -> tuple[Expr, ...]:
        return self.items


class Repeat(Expr):
    def __init__(self, item: Expr, least: int, most: int | None) -> None:
        self.item, self.least, self.most = item, least, most
        self.shortest = least and float(item.shortest) * least
        self.longest = item.longest and float(item.longest) * (math.inf if most is None else most)
        self.size = item.size * max(least, most or 1)

    @property
    def parts(self) -> tuple[Expr, ...]:
        return (self.item,)


class Lexeme(Expr):
    """A part without rules, to be matched as one regex if its automaton is small enough.

    `mode` is KBNF's: `e` stops at the first match, and `ex` is any text in which there is no match.
    Neither matches empty text.
    """

    def __init__(self, item: Expr, mode: str = "") -> None:
        self.item, self.mode = item, mode
        self.shortest, self.longest = (1, math.inf) if mode else (item.shortest, item.longest)

    @property
    def parts(self) -> tuple[Expr, ...]:
        return (self.item,)


@dataclass(eq=False)
class Substring(Expr):
    text: str


class Rule(Expr):
    """A nonterminal. Its body is set later, so that it can refer to itself."""

    longest = math.inf

    def __init__(self, body: Expr | None = None) -> None:
        self.body = NOTHING if body is None else body

    @property
    def parts(self) -> tuple[Expr, ...]:
        return (self.body,)


EMPTY: Expr = Text("")
NOTHING: Expr = Alt(())
START, END = Assertion(r"\A"), Assertion(r"\z")
ANY = Chars(charsets.invert(()))


def chars(ranges: Iterable[tuple[int, int]]) -> Expr:
    valid = charsets.invert(charsets.invert(ranges))
    spend(4 + 4 * len(valid))
    return Chars(valid) if valid else NOTHING


def seq(*parts: Expr | str) -> Expr:
    spend(4 + len(parts))
    items = tuple(Text(part) if isinstance(part, str) else part for part in parts if part not in ("", EMPTY))
    if NOTHING in items:
        return NOTHING
    return Seq(items) if len(items) > 1 else items[0] if items else EMPTY


def alt(parts: Iterable[Expr]) -> Expr:
    items = tuple(dict.fromkeys(part for part in parts if part is not NOTHING))
    spend(4 + len(items))
    return Alt(items) if len(items) > 1 else items[0] if items else NOTHING


def repeat(item: Expr, least: int = 0, most: int | None = None) -> Expr:
    if most is not None and most < least:
        return NOTHING
    if most == 0 or item is EMPTY:
        return EMPTY
    if item is NOTHING:
        return NOTHING if least else EMPTY
    spend(3)
    return item if least == most == 1 else Repeat(item, least, most)


def optional(item: Expr) -> Expr:
    return repeat(item, 0, 1)


def lexeme(*parts: Expr | str) -> Expr:
    item = seq(*parts)
    return item if item is NOTHING or isinstance(item, Text | Lexeme) else Lexeme(item)


def walk(root: Expr) -> list[Expr]:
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
