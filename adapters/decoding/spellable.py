"""Refuse a grammar that needs a character which the vocabulary cannot write, as T5 cannot write `{`."""

import math
from itertools import compress

from vocabridge.errors import GrammarError
from vocabridge.readers.source import Source
from vocabridge.tree.analysis import cheapest
from vocabridge.tree.json_nodes import Array, Container, Cost, Object, String
from vocabridge.tree.limits import limited_work
from vocabridge.tree.nodes import Chars, Lexeme, Node, Repeat, Seq, Text
from vocabridge.vocab.vocabulary import Vocabulary

_EVERYDAY = frozenset([*range(0x20, 0x7F), *range(0x80, 0xC0), ord("\n")])


def check_spellable(source: Source, vocab: Vocabulary) -> None:
    missing = vocab.owned(_missing_bytes)
    if missing.isdisjoint(_EVERYDAY) or source.kind == "lark":
        return
    lacking: dict[str, None] = {}

    def of_text(text: str) -> float:
        found = dict.fromkeys(char for char in text if not missing.isdisjoint(char.encode()))
        lacking.update(found)
        return math.inf if found else 0

    def cost(node: Node, of: Cost) -> float:
        if isinstance(node, Container):
            return max([of_text(_marks(node)), *map(of, node.needs(of))])
        if isinstance(node, Seq) or (isinstance(node, Repeat) and node.least):
            return max(map(of, node.parts))
        if isinstance(node, Lexeme) and not node.mode:
            return cheapest(node.item, cost)[node.item]
        if isinstance(node, Chars) and node.ranges[0][0] == node.ranges[-1][1]:
            return of_text(chr(node.ranges[0][0]))
        return of_text(node.text if isinstance(node, Text) else '"' if isinstance(node, String) else "")

    with limited_work():
        is_spellable = cheapest(source.tree, cost)[source.tree] < math.inf
    if not is_spellable:
        named = ", ".join(map(repr, list(lacking)[:8]))
        raise GrammarError(f"this vocabulary cannot spell the grammar: it has no token for {named}; use another model")


def _marks(node: Container) -> str:
    if isinstance(node, Object):
        return "{}" + '":' * any(member.is_required for member in node.members)
    return "[]" + "," * (isinstance(node, Array) and node.least > 1)


def _missing_bytes(vocab: Vocabulary) -> frozenset[int]:
    text = b"".join(compress(vocab.tokens, vocab.is_text.tolist()))
    return frozenset(byte for byte in range(256) if byte not in text)
