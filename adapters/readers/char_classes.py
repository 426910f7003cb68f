"""The part of a regex that stands for one character: a literal, an escape or a class."""

import re
import unicodedata

from vocabridge.errors import GrammarError
from vocabridge.readers import unicode
from vocabridge.readers.scanner import Reader
from vocabridge.tree import charsets
from vocabridge.tree.charsets import Ranges
from vocabridge.tree.limits import MAX_NESTING, check, spend

CLASS_ESCAPE = re.compile(r"\\(?:([dDsSwW])|([pP])(?:\{([\w =:.&-]*)\}|([A-Za-z])))")

_CONTROLS = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_HEX = re.compile(r"[xuU]\{([0-9a-fA-F]{1,8})\}|x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})")
_SURROGATE_PAIR = re.compile(r"u([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})")
_OCTAL = re.compile(r"0[0-7]{0,2}|[1-3][0-7]{2}")
_NAMED = re.compile(r"N\{([^}]*)\}")
_CHARACTER = re.compile(".", re.DOTALL)
_RANGE_DASH = re.compile(r"-(?!\]|\\[dDsSwWpP])")
_POSIX_CLASS = re.compile(r"\[:(\^?)([a-z]+):\]")
_SET_OPERATOR = re.compile(r"(&&|--|~~)(?!\])")


class CharacterReader(Reader):
    language = "regex"
    flags: frozenset[str] = frozenset()
    allows_empty_class = False  # otherwise a `]` that comes first is a member

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self._properties: dict[str, Ranges] = {}

    def perl_class(self, letter: str, is_excluded: bool) -> Ranges:
        r"""`\d`, `\s` or `\w`. It `is_excluded` if the pattern matches the characters outside it."""
        return unicode.ASCII_CLASSES[letter] if "a" in self.flags else unicode.python_class(letter)

    def property_class(self, name: str) -> Ranges:
        return unicode.unicode_property(name)

    def named_class(self, escape: re.Match[str], is_negated: bool = False) -> Ranges:
        letter = escape[1] or escape[2]
        if escape[1]:
            ranges = self.perl_class(letter.lower(), letter.isupper() != is_negated)
        else:
            name = escape[3] or escape[4] or ""
            if name not in self._properties:
                self._properties[name] = self.property_class(name) or self.fail(f"{escape[0]} is not a property")
            ranges = self.in_any_case(self._properties[name])
        spend(len(ranges))
        return charsets.invert(ranges) if letter.isupper() else ranges

    def in_any_case(self, ranges: Ranges) -> Ranges:
        return unicode.in_any_case(ranges, "a" in self.flags) if "i" in self.flags else ranges

    def literal(self) -> str:
        is_escaped = self.skip("\\")
        if is_escaped and (coded := self._coded_character()):
            return coded
        match = self.take(_CHARACTER) or self.fail("it ends too soon")
        char = self.character(ord(match[0]))
        if is_escaped and char in "123456789k":
            self.fail("a back-reference is not supported, since no finite automaton can follow one")
        if is_escaped and char.isascii() and char.isalnum():
            return _CONTROLS.get(char) or self.fail(f"the escape \\{char} is not supported")
        return char

    def bracketed_class(self) -> Ranges:
        """What follows a `[`. Rust's nested classes and set operators count wherever the class then has an end."""
        start = self.at
        try:
            return self._class(depth=1)
        except GrammarError:
            self.at = start
            return self._class(depth=0)

    def _class(self, depth: int) -> Ranges:
        """At depth 0, as in Python, `[`, `&&`, `--` and `~~` are plain members."""
        check(depth, MAX_NESTING, "the regex's nesting")
        is_negated = self.skip("^")
        members = self._members(depth, is_negated, is_first=not self.allows_empty_class)
        while not self.skip("]"):
            operator = self.take(_SET_OPERATOR) or self.fail("expected ']'")
            others = self._members(depth, is_negated, is_first=False)
            if operator[0] == "&&":
                members = charsets.intersect(members, others)
            elif operator[0] == "--":
                members = charsets.subtract(members, others)
            else:
                members = charsets.subtract(members + others, charsets.intersect(members, others))
        return charsets.invert(members) if is_negated else members

    def _members(self, depth: int, is_negated: bool, is_first: bool) -> Ranges:
        listed: list[tuple[int, int]] = []
        named: list[tuple[int, int]] = []
        while is_first or not (self.source.startswith("]", self.at) or self._is_at_operator(depth)):
            is_first = False
            if depth and (posix := self.take(_POSIX_CLASS)):
                ranges = unicode.POSIX_CLASSES.get(posix[2]) or self.fail(f"{posix[0]} is not a class")
                listed += charsets.invert(ranges) if posix[1] else ranges
            elif depth and self.skip("["):
                named += self._class(depth + 1)
            elif escape := self.take(CLASS_ESCAPE):
                named += self.named_class(escape, is_negated)
            else:
                listed.append(self._range(depth))
        spend(len(named))
        return charsets.union([*self.in_any_case(charsets.union(listed)), *named])

    def _is_at_operator(self, depth: int) -> bool:
        return bool(depth and _SET_OPERATOR.match(self.source, self.at))

    def _range(self, depth: int) -> tuple[int, int]:
        low = high = self.literal()
        if not self._is_at_operator(depth) and self.take(_RANGE_DASH):
            high = self.literal()
        if high < low:
            self.fail("the ends of a range are in the wrong order")
        return ord(low), ord(high)

    def _coded_character(self) -> str | None:
        if pair := self.take(_SURROGATE_PAIR):
            return bytes.fromhex(pair[1] + pair[2]).decode("utf-16-be")
        if digits := self.take(_HEX):
            return self.character(int(digits[digits.lastindex or 0], 16))
        if octal := self.take(_OCTAL):
            return chr(int(octal[0], 8))
        if not (name := self.take(_NAMED)):
            return None
        try:
            return unicodedata.lookup(name[1])
        except KeyError:
            self.fail(f"no character is named {name[1]!r}")
