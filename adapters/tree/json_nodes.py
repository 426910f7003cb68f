"""Nodes that keep the shape of JSON: strings, arrays and objects. Numbers and constants are plain lexemes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple

from vocabridge.tree import charsets
from vocabridge.tree.nodes import (
    ANY_TEXT,
    EMPTY,
    NOTHING,
    Lexeme,
    Node,
    Rule,
    Text,
    alt,
    chars,
    lexeme,
    optional,
    repeat,
    seq,
)

Cost = Callable[[Node], float]

_MAX_INDENT = 64


class Punctuation:
    """What stands between JSON's values. No two runs of whitespace meet, so that each stays within its bound."""

    def __init__(self, max_whitespace: int | None) -> None:
        if max_whitespace is None:  # as printers write it: a space, or a new line and its indentation
            new_line = seq(optional(Text("\r")), "\n", repeat(chars(charsets.of(" \t")), 0, _MAX_INDENT))
            before, after_colon = EMPTY, optional(Text(" "))
            space = optional(alt([Text(" "), new_line]))
        else:
            before = after_colon = space = repeat(chars(charsets.of(" \t\n\r")), 0, max_whitespace)
        self.space, self.before_separator, self.after_colon = lexeme(space), lexeme(before), lexeme(after_colon)
        self.comma = lexeme(before, ",", space)
        self.bare_comma = lexeme(before, ",")
        self.colon = lexeme(before, ":", after_colon)
        self.array_end = lexeme(space, "]")
        self.object_end = lexeme(space, "}")
        # The automaton takes a key's opening quote with what comes before it, which is the same for every key.
        self.first_key = lexeme(space, '"')
        self.next_key = lexeme(before, ",", space, '"')


DEFAULT_PUNCTUATION = Punctuation(None)  # shared, so that what is known of it serves every grammar


class Common(Lexeme):
    """A lexeme that most schemas have, such as an integer without bounds."""


class AnyValue(Rule):
    """Any JSON."""

    def __init__(self, scalars: list[Node], punctuation: Punctuation) -> None:
        array = Array((), self, 0, None, punctuation)
        super().__init__(alt([*scalars, array, Object((), (Other(ANY_STRING, self),), 0, None, punctuation)]))
        self.punctuation = punctuation


@dataclass(eq=False)
class AnyBut(Node):
    """As the content of a string: any text but these."""

    texts: frozenset[str]
    shortest, longest = 0, math.inf


@dataclass(eq=False)
class String(Node):
    """A JSON string whose value matches `content` and has at most `most` characters.

    With `any_escape`, every character may be written as an escape. Without, plain ASCII has no `\\u` form.
    """

    content: Node
    most: int | None = None
    any_escape: bool = True
    longest = math.inf


ANY_STRING = String(ANY_TEXT)


class Container(Node, ABC):
    longest = math.inf

    @abstractmethod
    def needs(self, cost: Cost) -> list[Node]:
        """The values in the cheapest instance, without repeats. It holds `NOTHING` if there is no instance."""

    @abstractmethod
    def drop(self, is_unwanted: Callable[[Node], bool]) -> None:
        """Leave out these values, which must not be needed."""


class Contains(NamedTuple):
    """From `least` to `most` items must be this one, which is no other `Contains`' item that has a `most`."""

    item: Node
    least: int
    most: int | None


@dataclass(eq=False)
class Array(Container):
    """With `contains`, there is no `first`, and `rest` is any item that counts for none of them.

    Unique items are not context-free in any compact way. Such an array has only `rest`, which has at least
    `variety` different values. If those are a few constants, `choices` has a node for each.
    """

    first: tuple[Node, ...]
    rest: Node
    least: int
    most: int | None
    punctuation: Punctuation
    contains: tuple[Contains, ...] = ()
    is_unique: bool = False
    choices: tuple[Node, ...] = ()
    variety: int = 0
    path: str = "#"  # in the schema, for a backend that refuses it

    @property
    def parts(self) -> tuple[Node, ...]:
        return (*self.first, self.rest, *[each.item for each in self.contains])

    @property
    def none_found(self) -> tuple[int, ...]:
        return (0,) * len(self.contains)

    def item(self, index: int) -> Node:
        return self.first[index] if index < len(self.first) else self.rest

    def next_items(self, count: int, found: tuple[int, ...]) -> list[tuple[Node, int, tuple[int, ...]]]:
        """After so many items, each that may come, with the new counts. Those that no keyword tells apart are one."""
        counted = count + 1 if self.most is not None else min(count + 1, max(self.least, len(self.first), 1))
        if not self.contains:
            return [] if count == self.most else [(self.item(count), counted, found)]
        ways = [(self.rest, found)]
        for index, (item, least, most) in enumerate(self.contains):
            if found[index] != most:
                more = found[index] + 1 if most is not None else min(found[index] + 1, least)
                ways.append((item, (*found[:index], more, *found[index + 1 :])))
        room = math.inf if self.most is None else self.most - count - 1
        return [(item, counted, new) for item, new in ways if item is not NOTHING and self._missing(new) <= room]

    def may_end(self, count: int, found: tuple[int, ...]) -> bool:
        return count >= self.least and not (found and self._missing(found))

    def needs(self, cost: Cost) -> list[Node]:
        missing = self._missing(self.none_found)
        if self.most is not None and self.most < max(self.least, missing):
            return [NOTHING]
        if not self.contains:
            return list(self.parts[: self.least])
        needed = [each.item for each in self.contains if each.least]
        if self.least > missing:
            fillers = [
                each.item
                for each in self.contains
                if each.most is None or each.most - each.least >= self.least - missing
            ]
            needed.append(min([self.rest, *fillers], key=cost))
        return needed

    def drop(self, is_unwanted: Callable[[Node], bool]) -> None:
        if self.contains:
            self.rest = NOTHING if is_unwanted(self.rest) else self.rest
            self.contains = tuple([each for each in self.contains if not is_unwanted(each.item)])
            if self.contains:
                return
        for index, item in enumerate(self.parts[: self.most]):
            if is_unwanted(item):
                self.first, self.rest, self.most = self.first[:index], NOTHING, index
                return

    def _missing(self, found: tuple[int, ...]) -> int:
        return sum([max(each.least - count, 0) for each, count in zip(self.contains, found, strict=True)])


class Member(NamedTuple):
    """Required members with the same `group` keep their order."""

    name: str
    value: Node
    is_required: bool
    group: Hashable = None


class Other(NamedTuple):
    """Members that are not listed. The key matches no listed name."""

    key: Node
    value: Node


@dataclass(eq=False)
class Object(Container):
    """An optional member may come anywhere, once. Others come after all that are required.

    That freedom is not context-free in any compact way. With `is_ordered`, all members keep their order,
    and others come last.
    """

    members: tuple[Member, ...]
    others: tuple[Other, ...]
    least: int
    most: int | None
    punctuation: Punctuation
    is_ordered: bool = False
    path: str = "#"  # in the schema, for a backend that refuses it

    @property
    def parts(self) -> tuple[Node, ...]:
        return (*[member.value for member in self.members], *[other.value for other in self.others])

    @property
    def counts_others(self) -> bool:
        """Whether `least` may take two unlisted keys, which must then differ. That is not context-free either."""
        return self.least > 1 and bool(self.others) and self.least > 1 + sum(m.is_required for m in self.members)

    def needs(self, cost: Cost) -> list[Node]:
        needed = [member.value for member in self.members if member.is_required]
        if self.most is not None and self.most < max(self.least, len(needed)):
            return [NOTHING]
        if (missing := self.least - len(needed)) > 0:
            spare = [member.value for member in self.members if not member.is_required]
            spare = sorted(spare + [other.value for other in self.others], key=cost)
            needed += spare[:missing] if len(spare) >= missing or self.others else [NOTHING]
        return needed

    def drop(self, is_unwanted: Callable[[Node], bool]) -> None:
        self.members = tuple([member for member in self.members if not is_unwanted(member.value)])
        self.others = tuple([other for other in self.others if not is_unwanted(other.value)])


def checked(container: Container) -> Node:
    """The container without the values that match nothing, or `NOTHING` if it needs one of those."""
    if NOTHING in container.needs(lambda value: value is NOTHING):
        return NOTHING
    if NOTHING in container.parts:
        container.drop(lambda value: value is NOTHING)
    return container
