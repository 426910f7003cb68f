"""Formatron's builder, without its JSON rules."""

from typing import Any

import kbnf
from formatron import formatter

from vocabridge.backends.kbnf.engines import fits
from vocabridge.backends.kbnf.text import KbnfText
from vocabridge.formatron.template import JsonField, Template
from vocabridge.readers.source import Source


class FormatterBuilder(formatter.FormatterBuilder):  # type: ignore[misc]
    def json(self, schema: Any, *, capture_name: str | None = None) -> Any:
        """A JSON part. Besides Formatron's own schemas, it takes any Pydantic model and JSON Schema as a dict."""
        return self._add_extractor("json", lambda nonterminal: JsonField(nonterminal, capture_name, schema))

    def build(self, vocabulary: Any, decode: Any, engine_config: Any = None) -> Any:
        """Formatron's own `Formatter`, on the same rules that a `Constraint` would run."""
        source = KbnfText(Source("kbnf", Template.from_builder(self).kbnf).tree, fits).followed_by('""')
        return formatter.Formatter(
            list(self._extractors), kbnf.Engine(source, vocabulary, engine_config), decode, source
        )
