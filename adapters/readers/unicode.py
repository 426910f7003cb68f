"""Named sets of characters. Each is found by asking a regex engine, so that it means here what it means there."""

import re
import string
from collections.abc import Callable
from functools import cache

import numpy as np

from vocabridge.tree import charsets
from vocabridge.tree.charsets import Ranges
from vocabridge.tree.limits import spend, spend_once
from vocabridge.tree.nodes import ANY
from vocabridge.vocab.cache import Cache

ASCII_CLASSES = {
    "d": charsets.of(string.digits),
    "s": charsets.of(string.whitespace),
    "w": charsets.of(string.ascii_letters + string.digits + "_"),
}
POSIX_CLASSES = {
    "alnum": charsets.of(string.ascii_letters + string.digits),
    "alpha": charsets.of(string.ascii_letters),
    "ascii": ((0, 0x7F),),
    "blank": charsets.of(" \t"),
    "cntrl": ((0, 0x1F), (0x7F, 0x7F)),
    "digit": ASCII_CLASSES["d"],
    "graph": ((0x21, 0x7E),),
    "lower": charsets.of(string.ascii_lowercase),
    "print": ((0x20, 0x7E),),
    "punct": charsets.of(string.punctuation),
    "space": ASCII_CLASSES["s"],
    "upper": charsets.of(string.ascii_uppercase),
    "word": ASCII_CLASSES["w"],
    "xdigit": charsets.of(string.hexdigits),
}

_STEPS_FOR_A_SEARCH = 25_000  # through all of Unicode
_STEPS_FOR_ASKING_PYDANTIC = 40_000
_BLOCK = 4096  # code points
_PROPERTIES = Cache(is_costly=True)


@cache
def python_class(letter: str) -> Ranges:
    r"""`\d`, `\s` or `\w`, as Python's `re` has it."""
    return _ranges_of(re.compile(rf"\{letter}+"))


def unicode_property(name: str) -> Ranges:
    """A general category, script or other property, such as `Lu` or `Greek`. It is empty if there is none."""
    import regex  # slow to import, and few patterns need it

    spend_once(name, _STEPS_FOR_A_SEARCH)
    try:
        pattern = regex.compile(rf"\p{{{name}}}+")
    except regex.error:
        return ()
    return _PROPERTIES.get(name, lambda: _ranges_of(pattern), _bytes_held)  # type: ignore[arg-type]


def pydantic_class(escape: str) -> Ranges:
    r"""A class such as `\w` or `\p{L}` as Pydantic has it, or an empty one. Its Unicode may be older than Python's."""
    spend_once(escape, _STEPS_FOR_ASKING_PYDANTIC)
    return _PROPERTIES.get(("pydantic", escape), lambda: _ask_pydantic(escape), _bytes_held)


def _ask_pydantic(escape: str) -> Ranges:
    """It says only whether a text matches, so ranges are halved until each is wholly inside the class or outside."""
    from pydantic_core import SchemaError

    try:
        has_member, has_other = _pydantic_search(escape), _pydantic_search(f"[^{escape}]")
    except SchemaError:
        return ()
    characters, members = _characters(charsets.LAST + 1), []
    # Each halving copies the text again, so it starts from blocks, most of which need none.
    starts = range(0, len(characters), _BLOCK)
    unsorted = [span for start in starts for span in charsets.within(ANY.ranges, start, start + _BLOCK - 1)]
    while unsorted:
        low, high = unsorted.pop()
        text, middle = characters[low : high + 1], (low + high) // 2
        if not has_other(text):
            members.append((low, high))
        elif has_member(text):
            unsorted += [(low, middle), (middle + 1, high)]
    return charsets.union(members)


def _pydantic_search(pattern: str) -> Callable[[str], bool]:
    from pydantic_core import SchemaValidator, core_schema

    return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python


def in_any_case(ranges: Ranges, only_ascii: bool, for_pydantic: bool = False) -> Ranges:
    """The characters that match one of these when case is ignored.

    Pydantic pairs fewer letters than Python does: its `i` is not the Turkish one without a dot.
    """
    spend(300 + 10 * len(ranges))
    members = "".join(rf"\U{low:08x}-\U{high:08x}" for low, high in ranges)
    if not members:
        return ()
    pattern = re.compile(f"[{members}]", re.IGNORECASE | (re.ASCII if only_ascii else 0))
    found = pattern.findall(_cased_characters())
    if for_pydantic:
        spend(300 + len(found))
        found = list(filter(_pydantic_search(f"(?i)[{members}]"), found))
    return charsets.union(ranges + charsets.of(found))


def _bytes_held(ranges: Ranges) -> int:
    return 150 * len(ranges)


def _ranges_of(run: re.Pattern[str]) -> Ranges:
    found = ((match.start(), match.end() - 1) for match in run.finditer(_characters(charsets.LAST + 1)))
    return charsets.invert(charsets.invert(found))


@cache
def _cased_characters() -> str:
    return "".join(char for char in _characters(0x20000) if char.lower() != char.upper())


def _characters(count: int) -> str:
    return np.arange(count, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
