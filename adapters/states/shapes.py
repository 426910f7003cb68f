"""What a JSON Schema can tell apart in a value. In any doubt, the answer is everything."""

import json
import math
import re
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from vocabridge.tree.limits import MAX_REPEAT

_ON_ANY = frozenset(
    {"enum", "const", "not", "if", "dependencies", "dependentRequired", "dependentSchemas"}
    | {"$dynamicRef", "$recursiveRef"}
)
# By type, the keywords that look at more than a `Shape` records.
_READ_CONTENT = {
    "string": _ON_ANY | {"pattern", "format", "substringOf", "substring_of"},
    "number": _ON_ANY | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
    "array": _ON_ANY | {"contains", "unevaluatedItems"},
    "object": _ON_ANY | {"unevaluatedProperties"},
}
_NEW_BASE = re.compile(r'"\$?id": "[^#]')


class Document:
    def __init__(self, root: Any) -> None:
        self._root = root

    def resolve(self, reference: str) -> Any:
        """Only pointers into the document are followed, and only where no inner `$id` can give them another base."""
        base, *steps = unquote(reference).split("/")
        if base != "#" or self._has_inner_ids:
            raise LookupError(reference)
        target = self._root
        for step in steps:
            target = target[int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")]
        return target

    @cached_property
    def _has_inner_ids(self) -> bool:
        return bool(_NEW_BASE.search(json.dumps(list(self._root.values()))))


class Shape:
    """All the schemas that may apply to a value of one type. Raises `LookupError` if all of its text may matter."""

    has_rivals = False  # they are alternatives, so any part of the value can rule one out for the rest
    excludes = False  # the value may have to fail some of them
    least, most = 0, math.inf  # the tightest bounds on its length
    counts_to = 0  # greater lengths are like this one

    def __init__(self, document: Document, schemas: list[Any], kind: str, outer: "Shape | None" = None) -> None:
        self._document = document
        self._schemas: list[dict[str, Any]] = []
        self._free_numbers: dict[bytes | None, bool] = {}
        if outer:
            self.has_rivals, self.excludes = outer.has_rivals, outer.excludes
        self._gather(schemas, kind)
        if kind == "object":
            self._read_object()
        elif kind == "array":
            self._read_array()
        elif kind == "string":
            self._read_lengths("minLength", "maxLength")
        elif self.excludes and any("integer" in types for types in self._all("type")):
            raise LookupError("the digits say whether a number is whole")

    def member(self, name: bytes | None, kind: str) -> "Shape | None":
        """The shape of a property's value, or with no name of an item. None if all of its text may matter."""
        try:
            schemas = self._items if name is None else self._values(name.decode(errors="surrogateescape"))
            return Shape(self._document, schemas, kind, self)
        except Exception:  # also from a malformed part, which a backend may have skipped
            return None

    def has_free_number(self, name: bytes | None) -> bool:
        """Whether the digits of that member do not matter. It is asked again for each new token of them."""
        if name not in self._free_numbers:
            self._free_numbers[name] = self.member(name, "number") is not None
        return self._free_numbers[name]

    def _gather(self, pending: list[Any], kind: str) -> None:
        pending, seen = pending.copy(), set()
        while pending:
            if isinstance(schema := pending.pop(), bool) or id(schema) in seen:
                continue
            seen.add(id(schema))
            if not _READ_CONTENT[kind].isdisjoint(schema.keys()) or (kind == "array" and schema.get("uniqueItems")):
                raise LookupError("a keyword reads the content")
            self._schemas.append(schema)
            pending += schema.get("allOf", ())
            if "$ref" in schema:
                pending.append(self._document.resolve(schema["$ref"]))
            for keyword in filter(schema.__contains__, ("anyOf", "oneOf")):
                options = [option for option in schema[keyword] if self._may_be(option, kind)]
                if len(options) > 1:
                    self.has_rivals = True
                    self.excludes |= keyword == "oneOf"
                pending += options

    def _may_be(self, schema: Any, kind: str) -> bool:
        if isinstance(schema, dict) and "$ref" in schema:
            schema = self._document.resolve(schema["$ref"])
        if isinstance(schema, bool) or "$ref" in schema:  # some drafts ignore a `type` beside a reference
            return True
        types = schema.get("type", kind)
        return kind in types or (kind == "number" and "integer" in types)

    def _all(self, keyword: str) -> list[Any]:
        return [schema[keyword] for schema in self._schemas if keyword in schema]

    def _read_lengths(self, minimum: str, maximum: str) -> None:
        for schema in self._schemas:
            if minimum in schema:
                self.least = max(self.least, int(schema[minimum]))
                self.counts_to = max(self.counts_to, self.least)
            if maximum in schema:
                self.most = min(self.most, bound := min(int(schema[maximum]), MAX_REPEAT))
                self.counts_to = max(self.counts_to, bound + 1)

    def _read_array(self) -> None:
        self._read_lengths("minItems", "maxItems")
        self._items = self._all("additionalItems")
        for items in self._all("items") + self._all("prefixItems"):
            if isinstance(items, list):
                self._items += items
                self.counts_to = max(self.counts_to, len(items) + 1)
            else:
                self._items.append(items)

    def _read_object(self) -> None:
        listed = self._all("properties") + [names for names in self._all("required") if not isinstance(names, bool)]
        self.names = {name.encode() for names in listed for name in names}
        self.quoted_names = b"".join(b'"' + name for name in self.names)
        self.reads_names = bool(self._all("patternProperties") or self._all("propertyNames"))
        self.has_rivals |= bool(self._all("minProperties") or self._all("maxProperties"))

    def _values(self, name: str) -> list[Any]:
        found = []
        for schema in self._schemas:
            found.append(schema.get("properties", {}).get(name, schema.get("additionalProperties", True)))
            found += schema.get("patternProperties", {}).values()
        return found
