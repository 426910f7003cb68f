"""The result of a composition."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from vocabridge.readers.source import Source
from vocabridge.results.cutting import Span
from vocabridge.results.parsers import Cut, Parse, Structured, value_of_part

_MANY = 2


class Part(NamedTuple):
    kind: str
    parse: Parse

    def value(self, span: Span, cut: Cut) -> Any:
        return value_of_part(self.kind, self.parse, span, cut)


@dataclass(frozen=True)
class Composed(Structured):
    """`how` is "sequence", "one_of" or "repeat". A part with a `name` is a sequence of just that part."""

    source: Source = field(repr=False)
    how: str
    parts: tuple[Part, ...]
    name: str | None = None

    @cached_property
    def names(self) -> Counter[str]:
        """How often each name can occur in one text."""
        if self.name is not None:
            return Counter([self.name])
        found: Counter[str] = Counter()
        for _, parse in self.parts:
            if isinstance(parse, Composed):
                found = found | parse.names if self.how == "one_of" else found + parse.names
        return Counter(dict.fromkeys(found, _MANY)) if self.how == "repeat" else found

    def value(self, span: Span, cut: Cut) -> Any:
        if self.names:
            found: dict[str, Any] = {name: [] for name, count in self.names.items() if count >= _MANY}
            self._collect(span, cut, found)
            return found
        if self.how == "sequence":
            return span.text(cut.data)
        values = [self.parts[child.label].value(child, cut) for child in span.children]
        return values if self.how == "repeat" else next(iter(values), None)

    def _collect(self, span: Span, cut: Cut, found: dict[str, Any], lists: frozenset[str] | None = None) -> None:
        lists = frozenset(found) if lists is None else lists
        for child in span.children:
            part = self.parts[child.label]
            if self.name in lists:
                found[self.name].append(part.value(child, cut))
            elif self.name is not None:
                found[self.name] = part.value(child, cut)
            elif isinstance(part.parse, Composed):
                part.parse._collect(child, cut, found, lists)
