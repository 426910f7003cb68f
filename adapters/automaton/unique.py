"""Arrays of unique items. Each item is read by a state of its own, beside the trie of the earlier ones."""

import re
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from vocabridge.automaton import taken
from vocabridge.automaton.lexemes import Lexemes
from vocabridge.automaton.stacks import END, Expander, Expansion, Stack, State, Then, bottom, shared
from vocabridge.automaton.steps import Follower, Reading, first_bytes, read_alone
from vocabridge.automaton.taken import STOP, TAKEN, Trie
from vocabridge.tree.json_nodes import Array
from vocabridge.tree.limits import spend

_PLAIN_START = re.compile(rb"\A[^\s\\/\x80-\xff]*")
_PLAIN_BYTES = sum(1 << byte for byte in range(0x21, 0x7F) if byte not in b"\\/")
_SPARE_BYTES = 4  # more than all the spellings of one item can close


class InUniqueArray(Stack):
    """After `count` items."""

    __slots__ = ("array", "count", "rest", "taken")

    def __init__(self, array: Array, count: int, taken: Trie, rest: Stack) -> None:
        self.array, self.count, self.taken, self.rest, self.depth = array, count, taken, rest, rest.depth + 1

    def expand(self, expander: Expander) -> Expansion:
        marks = self.array.punctuation
        threads = expander.open(marks.array_end, self.rest)[0] if self.count >= self.array.least else []
        if self.count != self.array.most and self.taken is not TAKEN:
            start = tuple(expander.open(self.array.rest, bottom(self.depth), marks.space)[0])
            item = Item(start, start, b"", self.taken, None)
            threads += expander.open(marks.bare_comma, Then(item, self))[0] if self.count else [(item, self)]
        return threads, ()

    def with_one_more(self, taken: Trie) -> Stack:
        return InUniqueArray(self.array, self.count + 1, taken, self.rest)

    def with_unknown_item(self, stacks: dict[Hashable, Any]) -> Stack:
        stack: Stack = shared(stacks, InUniqueArray, self.array, self.count + 1, self.taken, self.rest)
        return stack


class Item(NamedTuple):
    """In an item, which began in the state `start`. `node` is None once it differs from all earlier ones.

    However it ends, later items can still begin with `roomy`, if that is not None.
    """

    start: State
    inner: State
    written: bytes
    node: Trie | None
    roomy: bytes | None

    def read(self, reading: Reading, array: Any, text: bytes) -> None:
        automaton = reading.automaton
        inner, remainders = read_alone(automaton, self.inner, text)
        for remainder in remainders:
            last = text[: len(text) - len(remainder)]
            node = taken.follow(self.node, last)
            if node is not TAKEN and not (node and STOP in node.children):
                reading.go_on(array.with_one_more(self._added(automaton, array.taken, self.written + last)), remainder)
        node, written = taken.follow(self.node, text), self.written + text
        inner = tuple([thread for thread in inner if thread != END])
        if inner and node is not TAKEN:
            spare = first_bytes(automaton.lexemes, inner) & _PLAIN_BYTES
            for edge in node.children if node else ():
                spare &= ~(1 << max(edge, 0))
            roomy = _PLAIN_START.findall(written.lstrip())[0] if spare.bit_count() >= _SPARE_BYTES else self.roomy
            reading.reached.append((Item(self.start, inner, written, node, roomy), array))

    def first_bytes(self, lexemes: Lexemes) -> int:
        return first_bytes(lexemes, self.inner)

    def _added(self, automaton: Follower, root: Trie, text: bytes) -> Trie:
        def has_other_edge(written: bytes, closed: set[int]) -> bool:
            state = read_alone(automaton, self.start, written)[0] if written else self.start
            if END in state and STOP not in closed:
                return True
            open_bytes = (byte for byte in _bits(first_bytes(automaton.lexemes, state)) if byte not in closed)
            return any(read_alone(automaton, state, bytes([byte]))[0] for byte in open_bytes)

        spend(len(text) // 16)
        return taken.with_item(root, text, has_other_edge)


def _bits(number: int) -> Iterator[int]:
    while number:
        yield (number & -number).bit_length() - 1
        number &= number - 1
