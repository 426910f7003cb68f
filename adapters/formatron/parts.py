"""The parts of a template as plain data: how each is written in KBNF, and what it captures."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from vocabridge.backends.kbnf.syntax import quote
from vocabridge.formatron.json_parsers import json_parser
from vocabridge.formatron.json_schemas import json_schema


class Part(Protocol):
    def kbnf(self) -> str:
        """The expression that stands for this part in a rule."""

    def likeliest_length(self, text: str) -> int | None:
        """How much of the text Formatron's own extractor would take, where that is not as much as fits."""

    def capture(self, own: str, following: str) -> Any:
        """The value for a text that the part matches."""


class _Greedy:
    def likeliest_length(self, text: str) -> int | None:
        return None


@dataclass(frozen=True)
class Literal(_Greedy):
    text: str

    def kbnf(self) -> str:
        return quote(self.text)

    def capture(self, own: str, following: str) -> str:
        return own


@dataclass(frozen=True)
class Regex:
    pattern: re.Pattern[str]

    def kbnf(self) -> str:
        return f"#{quote(self.pattern.pattern)}"

    def likeliest_length(self, text: str) -> int | None:
        match = self.pattern.match(text)
        return match.end() if match else None

    def capture(self, own: str, following: str) -> re.Match[str] | None:
        # `re` does not know Rust's additions, such as `[[:alpha:]]`.
        return self.pattern.fullmatch(own) or re.fullmatch("(?s).*", own)


@dataclass(frozen=True)
class Complement:
    pattern: re.Pattern[str]

    def kbnf(self) -> str:
        return f"#ex{quote(self.pattern.pattern)}"

    def likeliest_length(self, text: str) -> int | None:
        match = self.pattern.search(text)
        return match.start() if match else None

    def capture(self, own: str, following: str) -> str:
        return own


@dataclass(frozen=True)
class Substring(_Greedy):
    of: str
    captures_empty: bool

    def kbnf(self) -> str:
        return f"#substrs{quote(self.of)}"

    def capture(self, own: str, following: str) -> str | None:
        return own if own or self.captures_empty else None


@dataclass(frozen=True)
class Choice:
    options: tuple["Part | Choice", ...]

    def kbnf(self) -> str:
        return f"({' | '.join(option.kbnf() for option in self.options)})"


@dataclass(frozen=True)
class Json(_Greedy):
    schema: str
    parse: Callable[[str], Any]

    @classmethod
    def of(cls, schema: Any) -> "Json":
        return cls(json_schema(schema), json_parser(schema))

    def kbnf(self) -> str:
        return f"#json{quote(self.schema)}"

    def capture(self, own: str, following: str) -> Any:
        return self.parse(own)


@dataclass(frozen=True)
class Custom:
    extractor: Any

    def kbnf(self) -> str:
        return str(self.extractor.kbnf_reference)

    def likeliest_length(self, text: str) -> int | None:
        found = self.extractor.extract(text)
        return len(text) - len(found[0]) if found else None

    def capture(self, own: str, following: str) -> Any:
        found = self.extractor.extract(own + following)
        return found[1] if found else None
