"""A snapshot of a Formatron builder: its KBNF grammar, and the captures of a text that matches it."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from formatron.extractor import ChoiceExtractor, LiteralExtractor, NonterminalExtractor, SubstringExtractor
from formatron.formats.json import JsonExtractor
from formatron.formats.regex import RegexComplementExtractor, RegexExtractor
from formatron.formatter import FormatterBuilder

from vocabridge.errors import GrammarError
from vocabridge.formatron import captures, parts
from vocabridge.readers.source import Source
from vocabridge.results.cutting import Span
from vocabridge.results.parsers import Cut, Structured, partial_json
from vocabridge.tree.limits import MAX_WHITESPACE


class JsonField(NonterminalExtractor):  # type: ignore[misc]
    def __init__(self, nonterminal: str, capture_name: str | None, schema: Any) -> None:
        super().__init__(nonterminal, capture_name)
        self.part = parts.Json.of(schema)

    @property
    def kbnf_definition(self) -> str:
        return f"{self.nonterminal} ::= {self.part.kbnf()};"

    def extract(self, input_str: str) -> tuple[str, Any] | None:
        data = input_str.encode()
        for _, end in captures.readings(self.part, "", data, 0):
            with suppress(ValueError):
                return data[end:].decode(), self.part.parse(data[:end].decode())
        return None


@dataclass(frozen=True)
class Template:
    kbnf: str
    sequence: tuple[parts.Part | parts.Choice, ...]
    capture_names: tuple[str | None, ...]

    @classmethod
    def from_builder(cls, builder: Any) -> "Template":
        if not isinstance(builder, FormatterBuilder):
            raise GrammarError(f"expected a FormatterBuilder, not a {type(builder).__name__}")
        if not builder._extractors:
            raise GrammarError("the FormatterBuilder is empty; add to it with append_str or append_line")
        sequence = tuple(map(_part, builder._extractors))
        rules = [f"start ::= {' '.join(part.kbnf() for part in sequence)};"]
        registered = {name: _part(extractor) for name, extractor in builder._nonterminal_to_extractor.items()}
        has_custom = any(isinstance(part, parts.Custom) for part in registered.values())
        for name, part in registered.items():
            if isinstance(part, parts.Custom):
                rules.append(builder._nonterminal_to_extractor[name].kbnf_definition)
            elif has_custom:
                # Only a custom rule can use these names, and they differ between equal builders,
                # which would defeat the cache.
                rules.append(f"{name} ::= {part.kbnf()};")
        return cls("\n".join(rules), sequence, tuple(extractor.capture_name for extractor in builder._extractors))

    def __call__(self, text: str) -> dict[str, Any]:
        """The captures: each named part's value, or a list of them if the part was used more than once."""
        rules = self.kbnf.partition("\n")[2]
        found: dict[str, list[Any]] = {}
        for name, value in zip(self.capture_names, captures.values(self.sequence, rules, text), strict=True):
            if name:
                found.setdefault(name, []).append(value)
        return {name: values if len(values) > 1 else values[0] for name, values in found.items()}

    def for_streaming(self) -> "_SoFar":
        rules = self.kbnf.partition("\n")[2]

        def spec(part: parts.Part | parts.Choice) -> dict[str, Any]:
            if isinstance(part, parts.Choice):
                return {"kind": "one_of", "parts": list(map(spec, part.options))}
            return {"kind": "kbnf", "source": f"start ::= {part.kbnf()};\n{rules}", "max_whitespace": MAX_WHITESPACE}

        whole = {"kind": "sequence", "parts": list(map(spec, self.sequence))}
        return _SoFar(Source("composition", json.dumps(whole)), self)


@dataclass(frozen=True)
class _SoFar(Structured):
    """Captures that call none of the user's code: plain data for JSON, and otherwise the text."""

    source: Source
    template: Template

    def value(self, span: Span, cut: Cut) -> dict[str, Any]:
        names = self.template.capture_names
        found: dict[str, list[Any]] = {}
        for child in span.children:
            if name := names[child.label]:
                found.setdefault(name, []).append(_so_far(self.template.sequence[child.label], child, cut))
        return {name: values if names.count(name) > 1 else values[0] for name, values in found.items()}


def _so_far(part: parts.Part | parts.Choice, span: Span, cut: Cut) -> Any:
    if isinstance(part, parts.Choice) and span.children:
        return _so_far(part.options[span.children[0].label], span.children[0], cut)
    text = span.text(cut.data)
    if isinstance(part, parts.Regex):
        return part.capture(text, "")
    return partial_json(text) if isinstance(part, parts.Json) else text


def _part(extractor: Any) -> parts.Part | parts.Choice:
    kind = type(extractor)  # a subclass may capture differently, so it counts as custom
    if kind is LiteralExtractor:
        return parts.Literal(extractor._literal)
    if kind is RegexExtractor:
        return parts.Regex(extractor._regex)
    if kind is RegexComplementExtractor:
        return parts.Complement(extractor._regex)
    if kind is SubstringExtractor:
        return parts.Substring(extractor._string, extractor.extract_empty_substring)
    if kind is ChoiceExtractor:
        return parts.Choice(tuple(map(_part, extractor._choices)))
    if isinstance(extractor, JsonField):
        return extractor.part
    if kind is JsonExtractor and extractor._to_object.__module__ == FormatterBuilder.__module__:
        return parts.Json.of(extractor._to_object.__closure__[0].cell_contents)  # Formatron keeps it nowhere else
    return parts.Custom(extractor)
