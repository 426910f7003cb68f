"""Unlisted keys that count towards `minProperties`. A parser would merge two that are equal, so they must differ."""

import json
from typing import Any, NamedTuple

from vocabridge.automaton.lexemes import Lexemes
from vocabridge.automaton.stacks import END, Stack, Thread, bottom
from vocabridge.automaton.steps import Follower, Reading, first_bytes, read_alone
from vocabridge.automaton.token_sets import TokenSet
from vocabridge.tree import finite
from vocabridge.tree.json_nodes import AnyBut, String
from vocabridge.tree.node_terms import NodeTerms
from vocabridge.tree.nodes import ANY_TEXT, NOTHING, Alt, Node, Text, alt

_ALONE = bottom()


class NewKey(NamedTuple):
    """A head that keeps what its own `head` has read. Its stack is an `AfterKey`."""

    head: Any
    written: bytes = b""

    def read(self, reading: Reading, stack: Any, text: bytes) -> None:
        inner, remainders = read_alone(reading.automaton, ((self.head, _ALONE),), text)
        written = self.written + text
        for remainder in remainders:
            name = json.loads(b'"' + written[: len(written) - len(remainder)])
            reading.go_on(stack.having_used(name), remainder)
        reading.reached += [(NewKey(thread[0], written), stack) for thread in inner if thread != END]

    def simplified(self, automaton: Follower, stack: Any, tokens: TokenSet, ids: list[int]) -> list[Thread]:
        """What may follow the value depends on the key, so no one token may run from the key past the value."""
        following: Stack = stack.up_to_the_value()
        return [(self.head, following)]

    def first_bytes(self, lexemes: Lexemes) -> int:
        return first_bytes(lexemes, [(self.head, None)])


def without_name(keys: Node, name: str) -> Node:
    if isinstance(keys, Alt):
        return alt(without_name(item, name) for item in keys.items)
    if isinstance(keys, Text):
        return NOTHING if json.loads(keys.text) == name else keys
    assert isinstance(keys, String)
    if keys.content is ANY_TEXT or isinstance(keys.content, AnyBut):
        content: Node = AnyBut(getattr(keys.content, "texts", frozenset()) | {name})
    else:
        content = finite.combine(NodeTerms(), [keys.content], [Text(name)])
    is_exhausted = content is NOTHING or (keys.most is not None and content.shortest > keys.most)
    return NOTHING if is_exhausted else String(content, keys.most, any_escape=False)
