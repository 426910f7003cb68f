"""Parsers that work from captures, and the value so far of any text."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from vocabridge.automaton.lexemes import Lexemes
from vocabridge.automaton.states import Automaton
from vocabridge.errors import GenerationError
from vocabridge.readers.source import Source
from vocabridge.results.cutting import CHUNK, Cutter, Reading, Span, spans_of
from vocabridge.vocab.cache import Cache

Parse = Callable[[str], Any]

_WITHOUT_VOCABULARY = Cache()


@dataclass(frozen=True)
class Cut:
    """A text with its captures. `salt` is the same for every look at one sequence, and differs between sequences."""

    data: bytes
    is_complete: bool
    salt: bytes


class Structured(ABC):
    """A parser for a grammar whose tree has captures."""

    source: Source

    @abstractmethod
    def value(self, span: Span, cut: Cut) -> Any: ...

    def __call__(self, text: str) -> Any:
        cutter, data = cutter_for(self.source), text.encode()
        readings = cutter.start
        for at in range(0, len(data), CHUNK):
            readings = cutter.read(readings, at, data[at : at + CHUNK])
        return self.value_of(readings, Cut(data, is_complete=True, salt=new_salt()))

    def value_of(self, readings: list[Reading], cut: Cut) -> Any:
        fitting = [reading for reading in readings if not (cut.is_complete and reading.state)]
        if not fitting:
            raise ValueError("the grammar does not match the text")
        return self.value(spans_of(fitting[0], len(cut.data)), cut)


@contextmanager
def parsing() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # validators and extractors are the user's code
        raise GenerationError(f"the text matches the grammar but cannot be parsed: {error}") from error


def new_salt() -> bytes:
    return os.urandom(8)


def cutter_for(source: Source) -> Cutter:
    def build() -> Cutter:
        lexemes = source.vocab.owned(Lexemes) if source.vocab else _WITHOUT_VOCABULARY.get(Lexemes, Lexemes)
        return Cutter(source.tree, Automaton(source, lexemes))

    cache = source.vocab.owned(_cutters) if source.vocab else _WITHOUT_VOCABULARY
    return cache.get(source, build, lambda _: source.bytes_held)


def value_of_part(kind: str, parse: Parse, span: Span, cut: Cut) -> Any:
    if isinstance(parse, Structured):
        return parse.value(span, cut)
    text = span.text(cut.data)
    if cut.is_complete:
        return parse(text)
    return partial_json(text) if kind == "json_schema" else text


def partial_json(text: str) -> Any:
    """Plain data, as no type can be checked yet. None if there is no value so far."""
    from pydantic_core import from_json

    with suppress(ValueError):
        return from_json(text, allow_partial="trailing-strings")
    return None


def _cutters(vocab: Any) -> Cache:
    return Cache()
