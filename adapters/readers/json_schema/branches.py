"""A branch: the schemas that all apply to one value, once every choice between schemas has been made."""

from collections.abc import Hashable, Sequence
from typing import Any

from vocabridge.readers.json_schema.schema import TRUE, TYPES, Schema, identity, type_of
from vocabridge.readers.regex import read_pattern
from vocabridge.tree.limits import MAX_REPEAT, spend
from vocabridge.tree.node_terms import NodeTerms
from vocabridge.tree.nodes import Node


class Branch:
    """Schemas without logic, which all apply to one value. `keywords` has the values that they give each keyword."""

    def __init__(self, schemas: tuple[Schema, ...] = ()) -> None:
        self.schemas = schemas
        self.keywords: dict[str, list[Any]] = {}
        for schema in schemas:
            for keyword, value in schema.keywords.items():
                self.keywords.setdefault(keyword, []).append(value)
        self.types: frozenset[str] = TYPES.intersection(*self.keywords.get("type", ()))

    def all(self, keyword: str) -> Sequence[Any]:
        return self.keywords.get(keyword, ())

    def source(self, *keywords: str) -> tuple[Schema, str]:
        """The first schema that has one of the keywords, and that keyword."""
        return next((schema, key) for key in keywords for schema in self.schemas if key in schema.keywords)

    def required(self) -> list[str]:
        return [name for names in self.all("required") for name in names]

    def names(self) -> list[str]:
        """The properties that are listed or required, in the order in which they are written."""
        return list(dict.fromkeys([*(name for listed in self.all("properties") for name in listed), *self.required()]))

    def excluded(self) -> list[Any]:
        return [value for values in self.all("$except") for value in values]

    def values(self) -> list[Any] | None:
        """What every `enum` lists, if there is one."""
        if not (enums := self.all("enum")):
            return None
        types, listed = self.types, {identity(value): value for value in enums[0]}
        kept: set[Hashable] = set(listed).intersection(*(map(identity, values) for values in enums[1:]))
        kept.difference_update(map(identity, self.excluded()))
        return [value for key, value in listed.items() if key in kept and type_of(value) in types]

    def counts(self, of: str) -> tuple[int, int | None]:
        """The bounds on `Length`, `Items` or `Properties`."""
        least, most = max(self.all("min" + of), default=0), min(self.all("max" + of), default=None)
        if least > MAX_REPEAT:
            schema, keyword = self.source("min" + of)
            raise schema.error(keyword, f"it is past the limit of {MAX_REPEAT:,}")
        return least, most and min(most, MAX_REPEAT)


class Patterns:
    """The patterns of one schema, each read once."""

    def __init__(self) -> None:
        self.terms = NodeTerms()
        self._nodes: dict[str, Node] = {}

    def node(self, pattern: str) -> Node:
        if pattern not in self._nodes:
            self._nodes[pattern] = read_pattern(pattern)
        return self._nodes[pattern]

    def matches(self, pattern: str, text: str) -> bool:
        return self.terms.matches(self.node(pattern), text)


def schemas_for_key(branch: Branch, name: str | None, matched: set[str]) -> list[Schema]:
    """What applies to the value of a key that matches just these patterns."""
    found = []
    for schema in branch.schemas:
        listed, by_pattern = schema.keywords.get("properties", {}), schema.keywords.get("patternProperties", {})
        own = [listed[name]] if name in listed else []
        if matched:
            own += [value for pattern, value in by_pattern.items() if pattern in matched]
        if own or "additionalProperties" in schema.keywords:
            found += own or [schema.keywords["additionalProperties"]]
    spend(len(branch.schemas))
    return found or [TRUE]
