"""Places in JSON text that leave out what the schema cannot tell apart, so that different texts share masks.

An outline is the text so far without its whitespace, the content of free strings and numbers, and the finished
members of each open object and array. It never judges a token: it is only shown those that a mask allowed.
Dropping members relies on the backend taking an object's properties in one fixed order.
"""

import json
import re
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any

from vocabridge.states import Place, Trails, shortened
from vocabridge.states.shapes import Document, Shape
from vocabridge.vocab.vocabulary import Vocabulary

_MAX_MOVES = 4096  # remembered for one grammar

_LEXEME = re.compile(rb'[ \t\r\n]+|[^ \t\r\n"\[\]{},:]+|.')
_DIGITS = re.compile(rb"(?<=[.eE+])\d+|(?<=[eE]-)\d+|[1-9]\d*")
_WORDS = (b"true", b"false", b"null")
_CONTENT = re.compile(rb'(?:[^"\\]|\\.)*')
# What every string takes alike. Backends differ on the other escapes, and on DEL.
_CHARACTER = re.compile(rb'[ !#-\[\]-~]|\\["\\bfnrt]|[\xc2-\xdf].|[\xe0-\xef]..|[\xf0-\xf4]...')
_CHARACTERS = re.compile(rb"(?:%b)*" % _CHARACTER.pattern)
_PART_OF_CHARACTER = re.compile(rb"\\?|[\xc2-\xf4].*")

# Bytes that JSON text cannot hold.
_MEMBER, _DONE, _LENGTH, _PENDING = b"\1", b"\2", b"\3", b"\4"
_UNLISTED, _UNKNOWN = b"\xfe", b"\xff"

_ANY_STRING = Shape(Document({}), [], "string")


class Outlines(Trails):
    def __init__(self, schema: str, vocab: Vocabulary) -> None:
        super().__init__()
        self._tokens, self._reach = vocab.tokens, vocab.max_token_length
        self._moves: dict[tuple[bytes, int, int], _Outline] = {}
        root, key = json.loads(schema), self.start.key
        self.start = _Outline(key, key, key, Shape(Document(root), [{"items": root}], "array"))

    def after(self, place: "_Outline", token_id: int) -> "_Outline":
        if place.loops and _CHARACTERS.fullmatch(self._tokens[token_id]):
            return place
        move = place.key, place.length, token_id
        if not (found := self._moves.get(move)):
            if len(self._moves) >= _MAX_MOVES:
                self._moves.clear()
            self._moves[move] = found = place.after(self._tokens[token_id], self._reach)
        return found


@dataclass(slots=True, eq=False)
class _Outline(Place):
    """It never changes once `after` has returned it. Wherever a shape is None, all of the text is kept."""

    key: bytes
    text: bytes

    # The innermost open array or object. The whole text counts as an array's item.
    opening: bytes
    shape: Shape | None
    outer: Any = None  # these fields as they were before it opened
    count: int = 0
    name: bytes | None = None  # None in an array
    in_key: bool = False

    in_string: bool = False
    string: Shape | None = None
    length: int = 0

    pending: bytes = b""  # an unfinished lexeme or character, to be read again with the next token
    loops: bool = False  # whether ordinary characters lead back here

    def after(self, token: bytes, reach: int) -> "_Outline":
        """`reach` is the most characters that one token can hold."""
        new = _Outline(*_values(self))
        rest, new.pending = self.pending + token, b""
        while rest:
            rest = new._read_string(rest) if new.in_string else new._read_lexeme(rest)
        new.text = key = shortened(new.text)
        if string := new.string:
            is_near_end = new.length + reach > string.most
            key += b"%b%d" % (_LENGTH, new.length if is_near_end else min(new.length, string.least))
        new.key = key + _PENDING + new.pending
        new.loops = string is not None and new.length == string.counts_to and not new.pending
        return new

    def _read_lexeme(self, text: bytes) -> bytes:
        lexeme, rest = _split(_LEXEME, text)
        if lexeme == b'"':
            if self.in_key:
                return self._read_key(rest)
            self._open_string(self._open_value("string"))
        elif lexeme == b":":
            self.text += lexeme
            self.in_key = False
        elif lexeme == b",":
            self.text += lexeme
            self._expect_member()
        elif lexeme in (b"[", b"{"):
            self._open_container(lexeme)
        elif lexeme in (b"]", b"}"):
            self.opening, self.shape, self.count, self.name, self.outer = self.outer
            self.in_key = False
            self._forget(lexeme + _DONE, _DONE)
        elif lexeme.isspace():
            self.pending = b"" if rest else b" " * len(lexeme)
        elif rest or lexeme in _WORDS:
            self._forget(lexeme + _DONE, _DONE)
        elif lexeme[0] in b"tfn":
            self.pending = lexeme
        elif self.shape and self.name != _UNKNOWN and self.shape.has_free_number(self.name):
            self.pending = _DIGITS.sub(b"1", lexeme)
        else:
            self.text, self.pending = self.text + lexeme[:-1], lexeme[-1:]
        return rest

    def _read_key(self, text: bytes) -> bytes:
        name, quote, rest = text.partition(b'"')
        if not self.shape or b"\\" in name:  # an escape may spell a listed name
            self.name = _UNKNOWN
            self._open_string(None)
        elif quote and name in self.shape.names:
            self.name = name
            self._forget(b'"%b"' % name, b'"')
            return rest
        elif not quote and b'"' + name in self.shape.quoted_names:
            self.pending = b'"' + name
            return b""
        else:
            self.name = _UNLISTED
            self._open_string(None if self.shape.reads_names else _ANY_STRING)
        return text

    def _read_string(self, text: bytes) -> bytes:
        if self.string:
            characters, text = _split(_CHARACTERS, text)
            if self.length < self.string.counts_to:
                self.length = min(self.length + len(_CHARACTER.findall(characters)), self.string.counts_to)
            if _PART_OF_CHARACTER.fullmatch(text):
                self.pending = text
                return b""
            self.text += b"%b%d" % (_LENGTH, self.length)
            self.string, self.length = None, 0
        content, rest = _split(_CONTENT, text)
        self.text += content
        if rest[:1] != b'"':
            self.pending = rest
            return b""
        self.in_string = False
        self.text += b'"'
        if not self.in_key:
            self._forget(_DONE, _DONE)
        return rest[1:]

    def _open_string(self, shape: Shape | None) -> None:
        self.text += b'"'
        self.in_string, self.string = True, shape

    def _open_container(self, bracket: bytes) -> None:
        shape = self._open_value("array" if bracket == b"[" else "object")
        self.outer = self.opening, self.shape, self.count, self.name, self.outer
        self.opening = self.text = shortened(self.text + bracket)
        self.shape, self.count, self.name = shape, 0, None if bracket == b"[" else _UNKNOWN
        self._expect_member()

    def _expect_member(self) -> None:
        if self.name is not None:
            self.in_key = True
        elif self.shape and self.count < self.shape.counts_to:
            self.count += 1

    def _open_value(self, kind: str) -> Shape | None:
        if self.name is None:  # the first item is then like the later ones
            self._forget(b"", b":")
        return self.shape.member(self.name, kind) if self.shape and self.name != _UNKNOWN else None

    def _forget(self, text: bytes, mark: bytes) -> None:
        """Add the text or, if only the current member matters, put that and the mark after the opening."""
        if not self.shape or self.shape.has_rivals or self.name == _UNKNOWN:
            self.text += text
        else:
            self.text = self.opening + _MEMBER + (b"%d" % self.count if self.name is None else self.name) + mark


_values = attrgetter(*(field.name for field in fields(_Outline)))


def _split(pattern: re.Pattern[bytes], text: bytes) -> tuple[bytes, bytes]:
    match = pattern.match(text)
    assert match
    return match[0], text[match.end() :]
