"""How text is written between JSON's quotes."""

import json
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from vocabridge.tree import charsets
from vocabridge.tree.limits import spend
from vocabridge.tree.nodes import (
    EMPTY,
    Alt,
    Chars,
    Node,
    Repeat,
    Seq,
    Text,
    alt,
    chars,
    lexeme,
    repeat,
    seq,
)

_ESCAPED = ['"', "\\", *map(chr, range(32))]
_HEX = "[0-9a-fA-F]"
# A surrogate counts only in a pair, since many parsers refuse one alone.
_CODE = rf"[0-9a-cA-Ce-fE-F]{_HEX}{{3}}|[dD][0-7]{_HEX}{{2}}|[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}"
ANY_CHARACTER = rf'[^"\\\x00-\x1f]|\\(["\\/bfnrt]|u({_CODE}))'


def escape(text: str) -> str:
    """The one spelling that text gets wherever it is constrained. A second one could slip past an exclusion."""
    return json.dumps(text, ensure_ascii=False)[1:-1].encode(errors="backslashreplace").decode()


def spell_chars(ranges: charsets.Ranges) -> Node:
    spend(30)
    endings = defaultdict(list)
    for char in _ESCAPED:
        if charsets.contains(ranges, char):
            endings[escape(char)[:-1]].append(escape(char)[-1])
    plain = chars(charsets.subtract(ranges, charsets.of(_ESCAPED)))
    return alt([plain, *(seq(start, chars(charsets.of(ends))) for start, ends in endings.items())])


def spell(expr: Node) -> Node:
    spelled = cache(spell_chars)

    def convert(node: Node) -> Node:
        match node:
            case Text():
                return seq(escape(node.text))
            case Chars():
                return spelled(node.ranges)
            case Seq():
                return seq(*map(convert, node.items))
            case Alt():
                return alt(map(convert, node.items))
        assert isinstance(node, Repeat)
        return repeat(convert(node.item), node.least, node.most)

    return convert(expr)


def any_but(texts: list[str], rest: Node) -> Node:
    """A JSON string that is none of these texts. `rest` is any characters and the closing quote.

    It either holds a character that none of them has, leaves their trie at another one, or stops short.
    Keeping the first case apart keeps UTF-8 and escapes out of the trie, which makes its automaton small.
    """
    usual = charsets.of([*"".join(texts), *(char for char in map(chr, range(32, 127)) if char not in _ESCAPED)])
    spelled = cache(spell_chars)

    def trie(tails: Iterable[str], leaving: bool) -> Node:
        children = defaultdict(list)
        for tail in tails:
            children[tail[:1]].append(tail[1:])
        is_listed = children.pop("", None)
        here = (
            spelled(charsets.subtract(usual, charsets.of(children))) if leaving else alt([] if is_listed else [EMPTY])
        )
        return alt([here, *(seq(escape(char), trie(rests, leaving)) for char, rests in children.items())])

    unusual = seq(repeat(spelled(usual)), spelled(charsets.invert(usual)))
    differing = alt([lexeme('"', unusual), lexeme('"', trie(texts, leaving=True))])
    return alt([seq(differing, rest), lexeme('"', trie(texts, leaving=False), '"')])
