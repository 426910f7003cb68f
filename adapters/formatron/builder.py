"""Formatron's builder, without its JSON rules."""

from typing import Any

import kbnf
from formatron import formatter
from formatron.extractor import NonterminalExtractor

from vocabridge.backends.kbnf.engines import fits
from vocabridge.backends.kbnf.source import Source, read
from vocabridge.formatron import parts
from vocabridge.grammar import Grammar
from vocabridge.tree.limits import limited_work


class JsonField(NonterminalExtractor):  # type: ignore[misc]
    def __init__(self, nonterminal: str, capture_name: str | None, schema: Any) -> None:
        super().__init__(nonterminal, capture_name)
        self.part = parts.Json.of(schema)

    @property
    def kbnf_definition(self) -> str:
        return f"{self.nonterminal} ::= {self.part.kbnf()};"

    def extract(self, input_str: str) -> tuple[str, Any] | None:
        for length, value in self.part.readings(input_str):
            if not isinstance(value, parts.Invalid):
                return input_str[length:], value
        return None


class FormatterBuilder(formatter.FormatterBuilder):  # type: ignore[misc]
    def json(self, schema: Any, *, capture_name: str | None = None) -> Any:
        """A JSON part. Besides Formatron's own schemas, it takes any Pydantic model and JSON Schema as a dict."""
        return self._add_extractor("json", lambda nonterminal: JsonField(nonterminal, capture_name, schema))

    def build(self, vocabulary: Any, decode: Any, engine_config: Any = None) -> Any:
        """Formatron's own `Formatter`, on the same rules that a `Constraint` would run."""
        with limited_work():
            source = Source(read(Grammar.formatron(self)), fits).followed_by('""')
        return formatter.Formatter(
            list(self._extractors), kbnf.Engine(source, vocabulary, engine_config), decode, source
        )
