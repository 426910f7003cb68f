"""Read KBNF."""

import re

from vocabridge.errors import GrammarError
from vocabridge.readers.json_schema.values import read_schema
from vocabridge.readers.regex import read_regex, read_search
from vocabridge.readers.scanner import RuleReader
from vocabridge.tree.json_nodes import Punctuation
from vocabridge.tree.node_terms import NodeTerms
from vocabridge.tree.nodes import NOTHING, Lexeme, Node, Substring, lexeme, optional, repeat, seq

_SPACE = re.compile(r"(?:\s+|\(\*.*?\*\))*", re.DOTALL)
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_DEFINES = re.compile(r"(?:::)?=")
_OPENING = re.compile(r"""(#(?:ex|e|substrs|json)?)?(["'])""")
_PLAIN = {quote: re.compile(rf"[^{quote}\\]*") for quote in "\"'"}
_CODE = re.compile(r"u\{([0-9a-fA-F]{1,8})\}|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|x([0-9a-fA-F]{2})")
_OCTAL = re.compile(r"[0-3][0-7]{0,2}|[4-7][0-7]?")
_ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "'": "'", '"': '"', "\\": "\\", "/": "/"}


def read_kbnf(text: str, punctuation: Punctuation) -> Node:
    return _Kbnf(text, punctuation).read()


class _Kbnf(RuleReader):
    language = "KBNF"

    def __init__(self, source: str, punctuation: Punctuation) -> None:
        super().__init__(source)
        self._punctuation = punctuation
        self._terms = NodeTerms()
        self._terminals: dict[tuple[str | None, str], Node] = {}

    def read(self) -> Node:
        while self._peek():
            name = self.take(_NAME) or self.fail("expected the name of a rule")
            self._peek()
            if not self.take(_DEFINES):
                self.fail("expected '::='")
            self.bodies.setdefault(name[0], []).append(self.alternatives())
            self.expect(";")
        return self.link("start")

    def _peek(self) -> str:
        self.take(_SPACE)
        return self.source[self.at : self.at + 1]

    def sequence(self) -> Node:
        items = [self._item()]
        while self._peek() not in ("", "|", ";", ")", "]", "}", ":", "="):
            self.skip(",")
            items.append(self._item())
        return seq(*items)

    def _item(self) -> Node:
        self._peek()
        item = self._atom()
        return (self._peek() in ("?", "*", "+") and self.quantified(item)) or item

    def _atom(self) -> Node:
        if name := self.take(_NAME):
            return self.rule(name)
        if self.skip("("):
            return self.group(")")
        if self.skip("["):
            return optional(self.group("]"))
        if self.skip("{"):
            return repeat(self.group("}"))
        opening = self.take(_OPENING) or self.fail("expected a name, a string or a group")
        key = opening[1], self._string(opening[2])
        if key not in self._terminals:
            try:
                self._terminals[key] = self._terminal(*key)
            except GrammarError as error:
                self.at = opening.start()
                self.fail(str(error))
        return self._terminals[key]

    def _terminal(self, prefix: str | None, text: str) -> Node:
        match prefix:
            case None:
                return seq(text)
            case "#":
                return lexeme(read_regex(text))
            case "#substrs":
                return Substring(text)
            case "#json":
                return seq(self._punctuation.space, read_schema(text, self._punctuation))
        node = Lexeme(read_regex(text), "e") if prefix == "#e" else Lexeme(read_search(text), "ex")
        return node if self._terms.edges(self._terms.of(node)) else NOTHING

    def _string(self, quote: str) -> str:
        pieces = []
        while plain := self.take(_PLAIN[quote]):
            pieces.append(plain[0])
            if not self.skip("\\"):
                break
            pieces.append(self._escape())
        self.expect(quote)
        return "".join(pieces)

    def _escape(self) -> str:
        if (letter := self.source[self.at : self.at + 1]) in _ESCAPES:
            self.at += 1
            return _ESCAPES[letter]
        if code := self.take(_CODE):
            return self.character(int(code[code.lastindex or 0], 16))
        octal = self.take(_OCTAL) or self.fail("unknown escape; a regex needs its backslashes doubled")
        return chr(int(octal[0], 8))
