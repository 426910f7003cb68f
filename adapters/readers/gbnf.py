"""Read llama.cpp's GBNF."""

import re

from vocabridge.readers.parts import Parts
from vocabridge.readers.scanner import RuleReader
from vocabridge.tree import charsets
from vocabridge.tree.nodes import ANY, Node, chars, seq

_SPACE = re.compile(r"(?:\s+|#[^\r\n]*)*")
_NAME = re.compile(r"[A-Za-z0-9_-]+")
_END_OF_SEQUENCE = re.compile(r"(?=[|)]|\Z|[A-Za-z0-9_-]+\s*::=)")
_TOKEN = re.compile(r"(!?)<(?:\[([0-9]{1,9})\]|[^>]*)>")
_RANGE_DASH = re.compile(r"-(?!\])")
_CHARACTER = re.compile(r"\\x([0-9a-fA-F]{2})|\\u([0-9a-fA-F]{4})|\\U([0-9a-fA-F]{8})|\\[tnr\\\"\[\]-]|[^\\]")
_CONTROLS = {"\\t": "\t", "\\n": "\n", "\\r": "\r"}


def read_gbnf(text: str, parts: Parts) -> Node:
    return _Gbnf(text, parts).read()


class _Gbnf(RuleReader):
    language = "GBNF"

    def __init__(self, source: str, parts: Parts) -> None:
        super().__init__(source)
        self._parts = parts

    def read(self) -> Node:
        while self.take(_SPACE) and self.at < len(self.source):
            name = self.take(_NAME) or self.fail("expected the name of a rule")
            self.take(_SPACE)
            self.expect("::=")
            self.bodies[name[0]] = [self.alternatives()]  # as in llama.cpp, the last definition counts
        return self.link("root")

    def sequence(self) -> Node:
        items: list[Node] = []
        while self.take(_SPACE) and not self.take(_END_OF_SEQUENCE):
            if items and (repeated := self.quantified(items[-1])):
                items[-1] = repeated
            else:
                items.append(self._atom())
        return seq(*items)

    def _atom(self) -> Node:
        if name := self.take(_NAME):
            return self.rule(name)
        if self.skip("("):
            return self.group(")")
        if self.skip("."):
            return ANY
        if self.skip("["):
            return self._class()
        if token := self.take(_TOKEN):
            return self._parts.token(int(token[2]) if token[2] else token[0].lstrip("!"), is_negated=bool(token[1]))
        self.expect('"')
        text = []
        while not self.skip('"'):
            text.append(self.character(self._code()))
        return seq("".join(text))

    def _class(self) -> Node:
        negated, ranges = self.skip("^"), []
        while not self.skip("]"):
            low = self._code()
            ranges.append((low, self._code() if self.take(_RANGE_DASH) else low))
        ranges = [(low, min(high, charsets.LAST)) for low, high in ranges if low <= min(high, charsets.LAST)]
        return chars(charsets.invert(ranges) if negated else ranges)

    def _code(self) -> int:
        match = self.take(_CHARACTER) or self.fail("expected a character or a known escape")
        return int(match[match.lastindex], 16) if match.lastindex else ord(_CONTROLS.get(match[0], match[0][-1]))
