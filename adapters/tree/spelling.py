r"""How a character is written between JSON's quotes: as itself, or as an escape such as `\n` or `\u00e9`."""

import json
import re

from vocabridge.tree import charsets
from vocabridge.tree.charsets import Ranges
from vocabridge.tree.limits import spend
from vocabridge.tree.nodes import Chars, Node, alt, chars, seq
from vocabridge.tree.numerals import by_quotient, numerals

MUST_ESCAPE = ((0, 0x1F), *charsets.of('"\\'))
NEVER_ESCAPED = charsets.subtract(((0x20, 0x7E),), charsets.of('"\\/'))  # unless a string allows any escape
SHORT_ESCAPES = {'"': '"', "\\": "\\", "/": "/", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}

PRINTABLE_ASCII = ((0x20, 0x7E),)
_ASTRAL = 0x10000  # from here on, a character is escaped as a pair of surrogates


def spellings(text: str) -> list[str]:
    """The ways to write a constant, without its quotes: as it is, or with escapes for all that is not ASCII."""
    if text.isascii():
        return [json.encoder.encode_basestring(text)[1:-1]]
    plain = json.dumps(text, ensure_ascii=False)[1:-1].encode(errors="backslashreplace").decode()
    escaped = json.dumps(text)[1:-1]
    in_capitals = re.sub(r"(\\u)(....)|\\.", lambda part: part[1] + part[2].upper() if part[1] else part[0], escaped)
    return list(dict.fromkeys([plain, escaped, in_capitals]))


def spelled(ranges: Ranges, any_escape: bool) -> Node:
    """Every way to write one of these characters."""
    escape = alt([chars(escape_letters(ranges)), seq("u", codes(ranges, any_escape))])
    return alt([chars(unescaped(ranges)), seq("\\", escape)])


def unescaped(ranges: Ranges) -> Ranges:
    return charsets.subtract(ranges, MUST_ESCAPE)


def escape_letters(ranges: Ranges) -> Ranges:
    """What may follow a backslash, on its own, for one of these characters."""
    return charsets.of(letter for letter, char in SHORT_ESCAPES.items() if charsets.contains(ranges[:0x60], char))


def codes(ranges: Ranges, any_escape: bool) -> Node:
    r"""What may follow `\u` for one of these characters."""
    spend(30 + 2 * len(ranges))
    coded = ranges if any_escape else charsets.subtract(ranges, PRINTABLE_ASCII)
    single = charsets.within(coded, 0, _ASTRAL - 1)
    paired = charsets.shifted(charsets.within(coded, _ASTRAL, charsets.LAST), -_ASTRAL)
    pairs = [
        seq(_hex(charsets.shifted(highs, 0xD800)), "\\u", _hex(charsets.shifted(lows, 0xDC00)))
        for highs, lows in by_quotient(paired, 0x400)
    ]
    return alt([_hex(single), *pairs])


def _hex(codes: Ranges) -> Node:
    def in_either_case(digits: Ranges) -> Node:
        return Chars(charsets.of("".join(f"{d:x}{d:X}" for low, high in digits for d in range(low, high + 1))))

    return numerals(codes, 16, 4, in_either_case)
