"""Cut a template's text into its parts. The automaton says where each can end, so this agrees with the masks."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

from vocabridge.automaton.lexemes import Lexemes
from vocabridge.automaton.spans import possible_ends
from vocabridge.automaton.states import Automaton
from vocabridge.errors import GrammarError
from vocabridge.formatron.parts import Choice, Part
from vocabridge.readers.source import Source
from vocabridge.tree.limits import MAX_WHITESPACE
from vocabridge.vocab.cache import Cache

_AUTOMATA = Cache()  # a template parses its text without a vocabulary, on a server's client too
_BYTES_PER_CHARACTER = 50

_Reading = tuple[Part, int]  # the part or option that was taken, and where it ends


def values(sequence: Sequence[Part | Choice], rules: str, text: str) -> list[Any]:
    """A value for each part, such that together they cover the text. `rules` are those that custom parts use."""
    data = text.encode()
    ends = _cover(sequence, rules, data)
    return [_value(part, rules, data, *span) for part, span in zip(sequence, pairwise([0, *ends]), strict=True)]


def readings(part: Part | Choice, rules: str, data: bytes, start: int) -> Iterator[_Reading]:
    """Each way that a part can go on from `start`, the likeliest first."""
    if isinstance(part, Choice):
        for option in part.options:
            yield from readings(option, rules, data, start)
        return
    ends = _ends(part, rules, data, start)[::-1]
    if len(ends) > 1 and (length := part.likeliest_length(rest := data[start:].decode())) is not None:
        likeliest = start + len(rest[:length].encode())
        ends.sort(key=lambda end: (end != likeliest, end > likeliest))
    yield from ((part, end) for end in ends)


def _cover(sequence: Sequence[Part | Choice], rules: str, data: bytes) -> list[int]:
    """Where each part ends. It backtracks where greed would not do, and tries no part twice from one offset."""
    ends: list[int] = []
    stack, tried = [readings(sequence[0], rules, data, 0)], set()
    while stack:
        del ends[len(stack) - 1 :]
        if (reading := next(stack[-1], None)) is None:
            stack.pop()
            continue
        ends.append(end := reading[1])
        if len(ends) == len(sequence):
            if end == len(data):
                return ends
        elif (len(ends), end) not in tried:
            tried.add((len(ends), end))
            stack.append(readings(sequence[len(ends)], rules, data, end))
    raise ValueError("the template does not match the text")


def _value(part: Part | Choice, rules: str, data: bytes, start: int, end: int) -> Any:
    """The capture of the first option that matches this span, and whose validator takes it."""
    options = [part]
    if isinstance(part, Choice):
        options = [option for option, stop in readings(part, rules, data, start) if stop == end]
    for option in options[:-1]:
        with suppress(ValueError):
            return _capture(option, data, start, end)
    return _capture(options[-1], data, start, end)


def _capture(part: Any, data: bytes, start: int, end: int) -> Any:
    return part.capture(data[start:end].decode(), data[end:].decode())


def _ends(part: Part, rules: str, data: bytes, start: int) -> list[int]:
    text = f"start ::= {part.kbnf()};\n{rules}"

    def follow() -> Automaton:
        return Automaton(Source("kbnf", text, MAX_WHITESPACE), _AUTOMATA.get(Lexemes, Lexemes), may_go_on=True)

    with suppress(GrammarError):
        return possible_ends(_AUTOMATA.get(text, follow, _BYTES_PER_CHARACTER * len(text)), data, start)
    # The automaton cannot follow a custom extractor's rules, so any character may be the last.
    return [end for end in range(start, len(data) + 1) if end == len(data) or data[end] & 0xC0 != 0x80]
