"""Read regexes: Python's, with the additions of Rust's syntax, and JavaScript's for JSON Schema."""

import re
from collections.abc import Callable
from functools import cache

from vocabridge.readers import unicode
from vocabridge.readers.char_classes import CLASS_ESCAPE, CharacterReader
from vocabridge.tree import charsets
from vocabridge.tree.charsets import Ranges
from vocabridge.tree.limits import MAX_NESTING, check, limited_work, spend
from vocabridge.tree.lookaround import without_looks
from vocabridge.tree.nodes import (
    ANY,
    ANY_TEXT,
    EMPTY,
    Alt,
    Chars,
    Look,
    Node,
    Repeat,
    Seq,
    Text,
    alt,
    chars,
    optional,
    repeat,
    seq,
)

_START = Look(ANY, is_behind=True, is_negated=True)
_END = Look(ANY, is_behind=False, is_negated=True)
_END_OR_LAST_NEWLINE = Look(seq(optional(Text("\n")), _END), is_behind=False, is_negated=False)  # Python's `$`

_GROUP_NAME = re.compile(r"\?:|\?P?<[^>=!]+>")
_COMMENT_GROUP = re.compile(r"\(\?#[^)]*\)")
_LOOK = re.compile(r"\?(<?)([=!])")
_FLAGS = re.compile(r"\?([aimsRUux]*)(?:-([imsRUux]+))?([:)])")
_ASSERTION = re.compile(r"[$^]|\\[AZzB]|\\b(?:\{(?:start|end)(?:-half)?\})?")
_PLAIN_RUN = re.compile(r"[A-Za-z0-9_]+(?=[A-Za-z0-9_])")  # not the last one, which may be quantified
_COMMENTS = re.compile(r"(?:[ \t-\r]|#.*)*")
_FLAG_LETTERS = {"a": re.ASCII, "i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}
_REFUSED_GROUPS = {"?P=": "a back-reference", "?(": "a conditional group", "?>": "an atomic group"}


def read_regex(pattern: str) -> Node:
    """The texts that a regex matches in full."""
    return _Regex(pattern).read(EMPTY, EMPTY)


def with_inline_flags(compiled: re.Pattern[str]) -> str:
    flags = "".join(letter for letter, flag in _FLAG_LETTERS.items() if compiled.flags & flag)
    return f"(?{flags}){compiled.pattern}" if flags else compiled.pattern


def read_search(pattern: str) -> Node:
    """A regex to search for: what it matches, with the text before it where the regex looks at that."""
    reader = _Regex(pattern)
    whole = reader.read(EMPTY, EMPTY)
    return without_looks(seq(ANY_TEXT, _Regex(pattern).alternatives())) if reader.has_looks else whole


def read_pattern(pattern: str) -> Node:
    """The texts that contain a match of a JSON Schema pattern."""
    return _Pattern(pattern).read(ANY_TEXT, ANY_TEXT)


def _pad(node: Node, anchors: tuple[Look, ...], padding: Node) -> Node:
    """Put padding at the start or end of each alternative, or drop the anchor where it has one."""
    if node in anchors:
        return EMPTY
    edge = 0 if _START in anchors else -1
    if not _has_anchor(node, anchors, edge):
        return seq(node, padding) if edge else seq(padding, node)
    if isinstance(node, Alt):
        return alt(_pad(item, anchors, padding) for item in node.items)
    items = list(node.parts)
    items[edge] = _pad(items[edge], anchors, padding)
    return seq(*items)


def _has_anchor(node: Node, anchors: tuple[Look, ...], edge: int) -> bool:
    if isinstance(node, Seq):
        return _has_anchor(node.items[edge], anchors, edge)
    return any(_has_anchor(item, anchors, edge) for item in node.items) if isinstance(node, Alt) else node in anchors


class _Regex(CharacterReader):
    dollar = _END_OR_LAST_NEWLINE
    line_breaks = "\n"

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self.has_looks = False
        self._leaves: dict[tuple[str, frozenset[str]], Node] = {}

    def read(self, before: Node, after: Node) -> Node:
        node = self.alternatives()
        if self.at < len(self.source):
            self.fail("unmatched ')'")
        node = _pad(_pad(node, (_START,), before), (_END, self.dollar), after)
        return without_looks(node) if self.has_looks else node

    def alternatives(self) -> Node:
        outer = self.flags
        node = super().alternatives()
        self.flags = outer
        return node

    def sequence(self) -> Node:
        items = []
        optionals = 0
        while self._peek() not in ("", "|", ")"):
            start = self.at
            item, stacked = self._atom(), 0
            while self._peek() in ("?", "*", "+", "{") and (repeated := self.quantified(item)):
                if self.skip("+"):
                    repeated = self._possessive(repeated)
                elif self._peek() == "?":
                    self.at += 1  # laziness changes which match is found, not whether there is one
                item, stacked = repeated, stacked + 1
                check(stacked, MAX_NESTING, "the regex's nesting")
            items.append(item)
            if item.shortest:
                optionals = 0
            else:  # on every backend, the work for a run of optional parts grows with the square of its length
                more = sum(self.source.count(quantifier, start, self.at) for quantifier in "?*{")
                spend(16 * optionals * more)
                optionals += more
        return seq(*items)

    def word_boundary(self, escape: str) -> Node:
        return _boundary(escape, Chars(self.perl_class("w", is_excluded=False)))

    def _peek(self) -> str:
        """The next character that is not part of a comment."""
        while True:
            if "x" in self.flags:
                self.take(_COMMENTS)
            if not (self.source.startswith("(?#", self.at) and self.take(_COMMENT_GROUP)):
                return self.source[self.at : self.at + 1]

    def _atom(self) -> Node:
        start = self.at
        if self.skip("("):
            return self._group()
        if self.skip("["):
            return chars(self.bracketed_class())
        if self.source[start] in "?*+":
            self.fail("there is nothing to repeat")
        if self.flags.isdisjoint("ix") and (run := self.take(_PLAIN_RUN)):
            return Text(run[0])
        if assertion := self.take(_ASSERTION):
            self.has_looks = True
            return self._once(start, lambda: self._assertion(assertion[0]))
        if escape := self.take(CLASS_ESCAPE):
            return self._once(start, lambda: chars(self.named_class(escape)))
        if self.skip("."):
            return ANY if "s" in self.flags else self._once(start, self._within_line)
        char = self.literal()
        if "i" in self.flags and char.lower() != char.upper():
            return self._once(start, lambda: chars(self.in_any_case(charsets.of(char))))
        return Text(char)

    def _once(self, start: int, build: Callable[[], Node]) -> Node:
        """The node for the source from `start` to here, which is built once however often it is written."""
        key = self.source[start : self.at], self.flags
        if key not in self._leaves:
            self._leaves[key] = build()
        return self._leaves[key]

    def _group(self) -> Node:
        if look := self.take(_LOOK):
            self.has_looks = True
            return Look(self.group(")"), is_behind=bool(look[1]), is_negated=look[2] == "!")
        if self.take(_GROUP_NAME) or not self.source.startswith("?", self.at):
            return self.group(")")
        if not (flags := self.take(_FLAGS)):
            named = (name for opening, name in _REFUSED_GROUPS.items() if self.source.startswith(opening, self.at))
            self.fail(f"{next(named, 'this kind of group')} is not supported")
        # Rust's way to ask for ASCII is to switch Unicode off.
        switched_on, switched_off = set(flags[1]), set(flags[2] or "")
        switched_on.update("a" if "u" in switched_off else "")
        switched_off.update("a" if "u" in switched_on else "")
        outer, self.flags = self.flags, (self.flags | switched_on) - switched_off
        if flags[3] == ")":
            return EMPTY
        item = self.group(")")
        self.flags = outer
        return item

    def _within_line(self) -> Node:
        return Chars(charsets.invert(charsets.of("\r\n" if "R" in self.flags else self.line_breaks)))

    def _assertion(self, source: str) -> Node:
        if source in "^$" and "m" in self.flags:
            return Look(self._within_line(), is_behind=source == "^", is_negated=True)
        anchors = {"^": _START, r"\A": _START, "$": self.dollar, r"\Z": _END, r"\z": _END}
        return anchors.get(source) or self.word_boundary(source)

    def _possessive(self, node: Node) -> Node:
        """It takes as many items as there are, so it stops early only where no item follows."""
        if not isinstance(node, Repeat) or node.least == node.most:
            return node
        if node.item.shortest != node.item.longest:
            self.fail("a possessive repeat of a group that varies in length is not supported")
        self.has_looks = True
        early = seq(node, Look(node.item, is_behind=False, is_negated=True))
        return early if node.most is None else alt([early, repeat(node.item, node.most, node.most)])


def _boundary(escape: str, word: Node) -> Node:
    after_word, after_other, before_word, before_other = (
        Look(word, is_behind, is_negated) for is_behind in (True, False) for is_negated in (False, True)
    )
    start, end = seq(after_other, before_word), seq(after_word, before_other)
    inside = alt([seq(after_word, before_word), seq(after_other, before_other)])
    meanings = {
        "B": inside,
        "b{start}": start,
        "b{end}": end,
        "b{start-half}": after_other,
        "b{end-half}": before_other,
    }
    return meanings.get(escape[1:]) or alt([start, end])


class _Pattern(_Regex):
    """Validators disagree on whether `\\w` and its like go beyond ASCII, so a class holds what all of them accept.

    With the flag `u`, the validator is taken to be Pydantic's, which follows Unicode.
    """

    dollar = _END
    line_breaks = "\n\r\u2028\u2029"
    allows_empty_class = True

    def perl_class(self, letter: str, is_excluded: bool) -> Ranges:
        if "a" in self.flags:
            return unicode.ASCII_CLASSES[letter]
        if "u" in self.flags:
            return _in_pydantic(letter)
        return _widest(letter) if is_excluded else _NARROWEST[letter]

    def in_any_case(self, ranges: Ranges) -> Ranges:
        if self.flags >= {"i", "u"} and "a" not in self.flags:
            return unicode.in_any_case(ranges, only_ascii=False, for_pydantic=True)
        return super().in_any_case(ranges)

    def property_class(self, name: str) -> Ranges:
        in_pydantic = unicode.pydantic_class(rf"\p{{{name}}}") if "u" in self.flags else ()
        return in_pydantic or super().property_class(name)

    def word_boundary(self, escape: str) -> Node:
        return seq(*(_boundary(escape, Chars(self.perl_class("w", is_excluded))) for is_excluded in (False, True)))


_NARROWEST = unicode.ASCII_CLASSES | {
    "s": charsets.union(
        [*unicode.ASCII_CLASSES["s"], *charsets.of("\xa0\u1680\u2028\u2029\u202f\u205f\u3000"), (0x2000, 0x200A)]
    )
}


@cache
def _in_pydantic(letter: str) -> Ranges:
    with limited_work():
        return unicode.pydantic_class(rf"\{letter}")


@cache
def _widest(letter: str) -> Ranges:
    if letter == "s":
        return charsets.union(_NARROWEST["s"] + charsets.of("\x1c\x1d\x1e\x1f\x85\ufeff"))
    names = ["Nd"] if letter == "d" else ["Alphabetic", "M", "N", "Pc", "Join_Control"]
    with limited_work():  # its own, or the first grammar to need this would have fewer steps than the others
        return charsets.union(span for name in names for span in unicode.unicode_property(name))
