"""The nodes that compositions and tool calls add. Most are rules, so a backend need know nothing of them."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from vocabridge.tree.nodes import EMPTY, NOTHING, Node, Rule, alt, optional, repeat, seq


@dataclass(eq=False)
class Token(Node):
    """One of these tokens, whole. If it `is_negated`, any other token of text."""

    ids: tuple[int, ...]
    is_negated: bool = False


class Capture(Rule):
    """A part whose text goes into the result."""

    def __init__(self, label: Hashable, body: Node) -> None:
        self.label, self.body = label, body


class FreeText(Rule):
    """Where a text could be cut in several ways, this part takes as little as it can."""


class AtMost(Node):
    """The texts of `content`, a regex, that have up to `most` characters."""

    def __init__(self, content: Node, most: int) -> None:
        self.content, self.most = content, most
        self.shortest, self.longest = content.shortest, most


class Entry(NamedTuple):
    body: Node
    is_required: bool = False
    may_repeat: bool = False


@dataclass(eq=False)
class Entries:
    """Each entry begins with `opening`, and has `separator` before that unless it comes first."""

    listed: tuple[Entry, ...]
    opening: Node
    separator: Node


@dataclass(frozen=True, eq=True)
class AnyOrder(Rule):
    """Entries in any order, such as a tag for each argument. `passed` has a bit for each that has been written.

    As a rule it has them in their listed order, which is what a library runs.
    """

    entries: Entries
    passed: int = 0

    def unfolded(self) -> Node:
        """One more entry and then the others, or the end."""
        entries = self.entries
        left = [
            (1 << at, each) for at, each in enumerate(entries.listed) if each.may_repeat or not self.passed >> at & 1
        ]
        ways = alt(seq(entry.body, replace(self, passed=self.passed | bit)) for bit, entry in left)
        more = seq(entries.separator if self.passed else EMPTY, entries.opening, ways)
        return more if any(entry.is_required for _, entry in left) else optional(more)

    @cached_property
    def body(self) -> Node:  # type: ignore[override]
        entries = self.entries
        some, none = NOTHING, EMPTY  # the texts so far that have an entry, and that have none
        for body, is_required, may_repeat in entries.listed:
            entry = seq(entries.opening, body)
            written = seq(entry, repeat(seq(entries.separator, entry))) if may_repeat else entry
            longer = seq(alt([seq(some, entries.separator), none]), written)
            some, none = (Rule(longer), NOTHING) if is_required else (Rule(alt([longer, some])), none)
        return alt([some, none])


def captured(label: Hashable, body: Node) -> Node:
    return NOTHING if body is NOTHING else Capture(label, body)
