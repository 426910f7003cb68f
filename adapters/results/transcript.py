"""A matcher's text and captures, brought up to date with only the tokens that are new since the last look."""

from typing import Any, NamedTuple

from vocabridge.readers.source import Source
from vocabridge.results.cutting import Reading, Span
from vocabridge.results.parsers import Cut, Parse, Structured, cutter_for, new_salt, value_of_part
from vocabridge.vocab.vocabulary import Vocabulary


class Transcript(NamedTuple):
    """It never changes, so forks share it. Without captures, it has no `parser` and no readings."""

    source: Source
    parser: Structured | None
    salt: bytes
    data: bytes = b""
    readings: list[Reading] | None = None

    @classmethod
    def empty(cls, source: Source, parse: Parse) -> "Transcript":
        if isinstance(parse, Structured):
            return cls(source, parse, new_salt())
        parser = parse.for_streaming() if hasattr(parse, "for_streaming") else None  # a Formatron template has this
        return cls(parser.source if parser else source, parser, b"")

    def restarted(self) -> "Transcript":
        return self._replace(data=b"", readings=None)

    def extended(self, token_ids: list[int], vocab: Vocabulary) -> "Transcript":
        tokens = list(map(vocab.tokens.__getitem__, token_ids))
        readings = self.readings
        if self.parser:
            cutter, at = cutter_for(self.source), len(self.data)
            readings = cutter.start if readings is None else readings
            for token_id, token in zip(token_ids, tokens, strict=True):
                readings = cutter.read(readings, at, token, token_id if self.source.vocab else None)
                at += len(token)
        return self._replace(data=self.data + b"".join(tokens), readings=readings)

    def value(self, parse: Parse, is_complete: bool) -> Any:
        cut = Cut(self.data, is_complete, self.salt)
        if self.parser:
            return self.parser.value_of(self.readings or [], cut)
        return value_of_part(self.source.kind, parse, Span(None, 0), cut)
