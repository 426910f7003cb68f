"""Read llama.cpp's GBNF."""

import re

from vocabridge.readers.scanner import RuleReader
from vocabridge.tree import charsets
from vocabridge.tree.nodes import ANY, Node, chars, seq

_SPACE = re.compile(r"(?:\s+|#[^\r\n]*)*")
_NAME = re.compile(r"[A-Za-z0-9_-]+")
_END_OF_SEQUENCE = re.compile(r"(?=[|)]|\Z|[A-Za-z0-9_-]+\s*::=)")
_RANGE_DASH = re.compile(r"-(?!\])")
_CHARACTER = re.compile(r"\\x([0-9a-fA-F]{2})|\\u([0-9a-fA-F]{4})|\\U([0-9a-fA-F]{8})|\\[tnr\\\"\[\]-]|[^\\]")
_CONTROLS = {"\\t": "\t", "\\n": "\n", "\\r": "\r"}


def read_gbnf(text: str) -> Node:
    return _Gbnf(text).read()


class _Gbnf(RuleReader):
    language = "GBNF"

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
        if self.source.startswith(("<", "!<"), self.at):
            self.fail("only a Lark grammar can name tokens")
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
