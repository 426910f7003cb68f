"""Read regexes: Rust's for grammars, and JavaScript's for JSON Schema."""

import re
import string
from functools import cache

from vocabridge.readers.scanner import Reader
from vocabridge.tree import charsets
from vocabridge.tree.charsets import Ranges
from vocabridge.tree.limits import MAX_NESTING, check, spend
from vocabridge.tree.nodes import (
    ANY,
    EMPTY,
    END,
    START,
    Alt,
    Assertion,
    Chars,
    Lookahead,
    Node,
    Opaque,
    Seq,
    Text,
    alt,
    chars,
    repeat,
    seq,
)

_CONTROLS = {"a": "\a", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_HEX = re.compile(r"[xuU]\{([0-9a-fA-F]{1,8})\}|x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})")
_CHARACTER = re.compile(".", re.DOTALL)
_CLASS_ESCAPE = re.compile(r"\\[dDsSwW]|\\[pP](?:\{[^}]*\}|[A-Za-z])")
_GROUP_NAME = re.compile(r"\?:|\?P?<[^>=!]+>")
_FLAGS = re.compile(r"\?([imsRUux]*)(?:-([imsRUux]+))?([:)])")
_PLAIN_RUN = re.compile(r"[A-Za-z0-9_]+(?=[A-Za-z0-9_])")  # not the last one, which may be quantified
_RANGE_DASH = re.compile(r"-(?!\]|\\[dDsSwWpP])")

_BOUNDARY = re.compile(r"\\b\{[a-z-]+\}|\\[bB<>]")
_COMMENTS = re.compile(r"(?:\s|#.*)*")
_CLASS_OPENING = re.compile(r"\[\^?\]?")
_CLASS_TEXT = re.compile(r"(?:\\.|[^\[\]\\])*", re.DOTALL)
_FANCY_CLASS = re.compile(r"\[|&&|--|~~|\\[dDsSwWpP]")
_ESCAPED_PUNCTUATION = re.compile(r"\\\W")

_LOOKAHEAD = re.compile(r"\?([=!])")
_NARROW = {
    "d": charsets.of(string.digits),
    "w": charsets.of(string.ascii_letters + string.digits + "_"),
    "s": charsets.of(
        [*string.whitespace, *"\xa0\u1680\u2028\u2029\u202f\u205f\u3000", *map(chr, range(0x2000, 0x200B))]
    ),
}


def read_regex(pattern: str, whole: bool = True) -> Node:
    """A regex in Rust's syntax. If it must match a `whole` text, anchors at its ends are dropped."""
    expr = _RustRegex(pattern).read()
    return _pad(_pad(expr, START, EMPTY), END, EMPTY) if whole else expr


def read_pattern(pattern: str) -> Node:
    """The texts that contain a match of a JSON Schema pattern."""
    return _pad(_pad(_Pattern(pattern).read(), START, repeat(ANY)), END, repeat(ANY))


def _pad(expr: Node, anchor: Assertion, padding: Node) -> Node:
    """Put padding at the start or end of each alternative, or drop the anchor where it has one."""
    if expr is anchor:
        return EMPTY
    if not _has_anchor(expr, anchor):
        return seq(padding, expr) if anchor is START else seq(expr, padding)
    if isinstance(expr, Alt):
        return alt(_pad(item, anchor, padding) for item in expr.items)
    items, edge = list(expr.parts), 0 if anchor is START else -1
    items[edge] = _pad(items[edge], anchor, padding)
    return seq(*items)


def _has_anchor(expr: Node, anchor: Assertion) -> bool:
    if isinstance(expr, Seq):
        return _has_anchor(expr.items[0 if anchor is START else -1], anchor)
    return any(_has_anchor(item, anchor) for item in expr.items) if isinstance(expr, Alt) else expr is anchor


class _Regex(Reader):
    language = "regex"
    flags: frozenset[str] = frozenset("u")

    def read(self) -> Node:
        expr = self.alternatives()
        if self.at < len(self.source):
            self.fail("unmatched ')'")
        return expr

    def alternatives(self) -> Node:
        outer = self.flags
        expr = super().alternatives()
        self.flags = outer
        return expr

    def sequence(self) -> Node:
        items = []
        while self._skip_comments() not in ("", "|", ")"):
            item, stacked = self._atom(), 0
            while self._skip_comments() and (repeated := self.quantified(item)):
                self.skip("?")  # laziness changes which match is found, not whether there is one
                item, stacked = repeated, stacked + 1
                check(stacked, MAX_NESTING, "the regex's nesting")
            items.append(item)
        return seq(*items)

    def _skip_comments(self) -> str:
        if "x" in self.flags:
            self.take(_COMMENTS)
        return self.source[self.at : self.at + 1]

    def _atom(self) -> Node:
        if self.skip("("):
            return self._group()
        if self.source[self.at] in "?*+":
            self.fail("there is nothing to repeat")
        if "i" not in self.flags and "x" not in self.flags and (run := self.take(_PLAIN_RUN)):
            return Text(run[0])
        return self._leaf()

    def _leaf(self) -> Node:
        raise NotImplementedError

    def _group(self) -> Node:
        if not self.take(_GROUP_NAME) and self.source.startswith("?", self.at):
            self.fail("this kind of group is not supported")
        return self.group(")")

    def _literal(self) -> str:
        escaped = self.skip("\\")
        if escaped and (digits := self.take(_HEX)):
            return self.character(int(digits[digits.lastindex or 0], 16))
        match = self.take(_CHARACTER) or self.fail("it ends too soon")
        char = self.character(ord(match[0]))
        if escaped and char.isascii() and char.isalnum():
            return _CONTROLS.get(char) or self.fail(f"the escape \\{char} is not supported")
        return char

    def _range(self) -> tuple[int, int]:
        low = self._literal()
        high = self._literal() if self.take(_RANGE_DASH) else low
        if high < low:
            self.fail("the ends of a range are in the wrong order")
        return ord(low), ord(high)


class _RustRegex(_Regex):
    def _group(self) -> Node:
        if not (flags := self.take(_FLAGS)):
            return super()._group()
        outer, self.flags = self.flags, self.flags.union(flags[1]).difference(flags[2] or "")
        if flags[3] == ")":
            return EMPTY
        item = self.group(")")
        self.flags = outer
        return item

    def _leaf(self) -> Node:
        for symbol, anchor in ("^", START), ("$", END):
            if self.skip(anchor.source):
                return anchor
            if self.skip(symbol):
                return Assertion(self._with_flags(symbol)) if "m" in self.flags else anchor
        if boundary := self.take(_BOUNDARY):
            return Assertion(self._with_flags(boundary[0]))
        if escape := self.take(_CLASS_ESCAPE):
            return Opaque(self._with_flags(escape[0]))
        if self.skip("."):
            return ANY if "s" in self.flags else Chars(charsets.invert(charsets.of("\r\n"["R" not in self.flags :])))
        if self.source[self.at] == "[":
            return self._class()
        if self.source[self.at] == "{":
            self.fail("a repetition needs an item and counts; write \\{ for a brace")
        char = self._literal()
        if "i" in self.flags and char.lower() != char.upper():
            return Opaque(self._with_flags(f"\\x{{{ord(char):x}}}"))
        return Text(char)

    def _class(self) -> Node:
        start, depth = self.at, 0
        while depth or self.at == start:
            if self.take(_CLASS_OPENING):
                depth += 1
                check(depth, MAX_NESTING, "the regex's nesting")
            else:
                self.expect("]")
                depth -= 1
            if depth:
                self.take(_CLASS_TEXT)
        source, end = self.source[start : self.at], self.at
        if self.flags & {"i", "x"} or _FANCY_CLASS.search(_ESCAPED_PUNCTUATION.sub("_", source[1:])):
            return Opaque(self._with_flags(source))
        self.at = start + 1
        negated, ranges = self.skip("^"), []
        while self.at < end - 1:
            ranges.append(self._range())
        self.at = end
        return chars(charsets.invert(ranges) if negated else ranges)

    def _with_flags(self, source: str) -> str:
        flags = "".join(sorted(self.flags - {"u"})) + ("" if "u" in self.flags else "-u")
        return f"(?{flags}:{source})" if flags else source


class _Pattern(_Regex):
    """Validators disagree on whether `\\w` and its like go beyond ASCII, so a class holds what all of them accept."""

    def _group(self) -> Node:
        if look := self.take(_LOOKAHEAD):
            return Lookahead(self.group(")"), negated=look[1] == "!")
        return super()._group()

    def _leaf(self) -> Node:
        if self.skip("^") or self.skip(START.source):
            return START
        if self.skip("$") or self.skip(END.source) or self.skip(r"\Z"):
            return END
        if self.skip("."):
            return Chars(charsets.invert(charsets.of("\n\r\u2028\u2029")))
        if escape := self.take(_CLASS_ESCAPE):
            return chars(self._named_class(escape[0], negated=False))
        if not self.skip("["):
            return Text(self._literal())
        negated = self.skip("^")
        ranges: list[tuple[int, int]] = []
        while not self.skip("]"):
            if self.source.startswith("[:", self.at):
                self.fail("POSIX classes are not supported")
            escape = self.take(_CLASS_ESCAPE)
            ranges += self._named_class(escape[0], negated) if escape else [self._range()]
            spend(len(ranges) // 8)
        return chars(charsets.invert(ranges) if negated else ranges)

    def _named_class(self, escape: str, negated: bool) -> Ranges:
        letter, inverted = escape[1].lower(), escape[1].isupper()
        if letter == "p":
            ranges = charsets.category(escape[2:].strip("{}")) or self.fail(f"{escape} is not supported")
        else:
            ranges = _wide(letter) if inverted != negated else _NARROW[letter]
        return charsets.invert(ranges) if inverted else ranges


@cache
def _wide(letter: str) -> Ranges:
    if letter == "s":
        return _NARROW["s"] + charsets.of("\x1c\x1d\x1e\x1f\x85\ufeff")
    names = ["Nd"] if letter == "d" else ["L", "M", "N", "Pc"]
    return charsets.union(span for name in names for span in charsets.category(name))
