"""The parts of a template as plain data: how each is written in KBNF, and what it captures."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from vocabridge.backends.kbnf.syntax import quote
from vocabridge.constraint import Constraint
from vocabridge.formatron.json_parsers import json_parser
from vocabridge.formatron.json_schemas import json_schema
from vocabridge.grammar import Grammar
from vocabridge.tree.limits import MAX_WHITESPACE
from vocabridge.vocab.vocabulary import Vocabulary

Readings = Iterator[tuple[int, Any]]

_BYTES = Vocabulary([*(bytes([byte]) for byte in range(256)), b"</s>"], eos_ids=256)


class Part(Protocol):
    def kbnf(self) -> str:
        """The expression that stands for this part in a rule."""

    def readings(self, text: str) -> Readings:
        """Each way that this part could begin `text`, as its length and value, the likeliest first."""


@dataclass(frozen=True)
class Literal:
    text: str

    def kbnf(self) -> str:
        return quote(self.text)

    def readings(self, text: str) -> Readings:
        if text.startswith(self.text):
            yield len(self.text), self.text


@dataclass(frozen=True)
class Regex:
    pattern: re.Pattern[str]

    def kbnf(self) -> str:
        return f"#{quote(self.pattern.pattern)}"

    def readings(self, text: str) -> Readings:
        if match := self.pattern.match(text):
            yield match.end(), match
        for end in range(len(text), -1, -1):
            if match := self.pattern.fullmatch(text, 0, end):
                yield end, match


@dataclass(frozen=True)
class Complement:
    pattern: re.Pattern[str]

    def kbnf(self) -> str:
        return f"#ex{quote(self.pattern.pattern)}"

    def readings(self, text: str) -> Readings:
        match = self.pattern.search(text)
        start, end = match.span() if match else (len(text), len(text))
        for length in (*range(start, -1, -1), *range(start + 1, end)):
            yield length, text[:length]


@dataclass(frozen=True)
class Substring:
    of: str
    captures_empty: bool

    def kbnf(self) -> str:
        return f"#substrs{quote(self.of)}"

    def readings(self, text: str) -> Readings:
        longest = 0
        while longest < len(text) and text[: longest + 1] in self.of:
            longest += 1
        for length in range(longest, 0, -1):
            yield length, text[:length]
        yield 0, "" if self.captures_empty else None


@dataclass(frozen=True)
class Choice:
    options: tuple[Part, ...]

    def kbnf(self) -> str:
        return f"({' | '.join(option.kbnf() for option in self.options)})"

    def readings(self, text: str) -> Readings:
        for option in self.options:
            # A parser may take JSON that was written for another option, and would give it the wrong type.
            if not isinstance(option, Json) or option.begins(text):
                yield from option.readings(text)


@dataclass(frozen=True)
class Invalid:
    """In place of the value, where the text was read but its parser refused it."""

    error: ValueError


@dataclass(frozen=True)
class Json:
    schema: str
    parse: Callable[[str], Any]

    @classmethod
    def of(cls, schema: Any) -> "Json":
        return cls(json_schema(schema), json_parser(schema))

    def kbnf(self) -> str:
        return f"#json{quote(self.schema)}"

    def begins(self, text: str) -> bool:
        matcher = Constraint(Grammar("json_schema", self.schema, MAX_WHITESPACE), _BYTES, "kbnf").matcher()
        value = [*text[: _json_end(text)].lstrip().encode(), *_BYTES.eos_ids]
        return matcher.validate(value) == len(value)

    def readings(self, text: str) -> Readings:
        if end := _json_end(text):
            try:
                value = self.parse(text[:end])
            except ValueError as error:
                value = Invalid(error)
            yield end, value


def _json_end(text: str) -> int:
    try:
        return json.JSONDecoder().raw_decode(text, len(text) - len(text.lstrip()))[1]
    except ValueError:
        return 0


@dataclass(frozen=True)
class Custom:
    extractor: Any

    def kbnf(self) -> str:
        return str(self.extractor.kbnf_reference)

    def readings(self, text: str) -> Readings:
        remaining, value = self.extractor.extract(text) or (text, None)
        yield len(text) - len(remaining), value
        # An extractor need not consume exactly what its rule matched.
        for length in range(len(text) + 1):
            yield length, value
