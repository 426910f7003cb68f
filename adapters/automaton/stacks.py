"""Stacks: all that has to be written after a lexeme. Each is a frame on top of the rest, and never changes."""

from collections.abc import Hashable
from typing import Any, Protocol

from vocabridge.tree.nodes import Node
from vocabridge.tree.terms import DONE

# A lexeme that is being read, and what follows it. The lexeme is a `Term`, plain bytes, or one from `heads`.
Thread = tuple[Any, "Stack"]
Frame = tuple[Any, ...]  # a kind of stack and its fields, but for the rest
State = tuple[Thread, ...]
Expansion = tuple[list[Thread], tuple["Stack", ...]]


class Expander(Protocol):
    stacks: dict[Hashable, Any]  # equal stacks are one object, which is kept here

    def open(self, item: Hashable, rest: "Stack", separator: Node | None = None) -> tuple[list[Thread], bool]:
        """The threads that begin a node, after the separator if there is one, and whether the node may be empty."""


class Stack:
    """`depth` counts the JSON objects and arrays that are open."""

    __slots__ = ("depth",)
    depth: int

    def expand(self, expander: Expander) -> Expansion:
        """The threads that begin the top frame, and the stacks that are next if that frame is skipped."""
        raise NotImplementedError

    def after_word(self, stacks: dict[Hashable, Any], number: int) -> "Stack":
        """What follows the word with this number, where the lexeme before this stack was one of several."""
        return self

    def halves(self) -> tuple[Frame, "Stack"] | None:
        """The top frame and the rest, for the kinds of frame that open a part."""
        return None


class Then(Stack):
    """A lexeme, and then the rest."""

    __slots__ = ("thread",)

    def __init__(self, head: Any, rest: Stack) -> None:
        self.thread, self.depth = (head, rest), rest.depth

    def expand(self, expander: Expander) -> Expansion:
        return [self.thread], ()


class Part(Stack):
    """A node or what remains of one, and then the rest."""

    __slots__ = ("item", "rest")

    def __init__(self, item: Hashable, rest: Stack) -> None:
        self.item, self.rest, self.depth = item, rest, rest.depth

    def expand(self, expander: Expander) -> Expansion:
        threads, may_be_empty = expander.open(self.item, self.rest)
        return threads, (self.rest,) if may_be_empty else ()

    def halves(self) -> tuple[Frame, Stack]:
        return (Part, self.item), self.rest


class AnyOf(Stack):
    __slots__ = ("options",)

    def __init__(self, options: frozenset[Stack]) -> None:
        self.options, self.depth = options, max([option.depth for option in options])

    def expand(self, expander: Expander) -> Expansion:
        return [], tuple(self.options)


_OUTSIDE = Stack()
_OUTSIDE.depth = 0
END: Thread = (DONE, _OUTSIDE)  # a state has this thread if its text is complete


def bottom(depth: int = 0) -> Stack:
    """A stack with nothing left but the end."""
    stack = Then(*END)
    stack.depth = depth
    return stack


def shared(stacks: dict[Hashable, Any], *kind_and_fields: Any) -> Any:
    """The one stack of this kind with these fields."""
    stack = stacks.get(kind_and_fields)
    if stack is None:
        stack = stacks[kind_and_fields] = kind_and_fields[0](*kind_and_fields[1:])
    return stack
