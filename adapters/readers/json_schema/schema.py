"""Schemas of every draft in one form, with references resolved."""

import sys
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import cached_property
from typing import Any

from referencing import Registry
from referencing.jsonschema import DRAFT3, DRAFT4, DRAFT6, DRAFT7, DRAFT202012, specification_with

from vocabridge.errors import GrammarError
from vocabridge.tree.limits import spend

# A `fraction` is a number that is not an integer.
TYPES = frozenset({"null", "boolean", "integer", "fraction", "string", "array", "object"})

_NAMED_TYPES = {name: frozenset([name]) for name in TYPES - {"fraction"}}
_NAMED_TYPES |= {"number": frozenset(["integer", "fraction"]), "any": TYPES}  # `any` is draft 3's
_ANNOTATIONS = {"title", "description", "default", "examples", "$schema", "id", "$id", "definitions", "$defs"}
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_NUMBERS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
UNEVALUATED = ("unevaluatedItems", "unevaluatedProperties")
_SCHEMAS = ("items", "additionalProperties", "propertyNames", "not", "if", "then", "else", "jsonOf", *UNEVALUATED)
_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
_MAPS = ("properties", "patternProperties")
_DEPENDENCIES = ("dependencies", "dependentRequired", "dependentSchemas")
_PLAIN = {"pattern": str, "numberPattern": str, "format": str, "substringOf": str, "uniqueItems": bool, "enum": list}
_PYTHON_TYPES = {type(None): "null", bool: "boolean", int: "integer", str: "string", list: "array"}
_REFUSED = ("$dynamicRef", "$recursiveRef")


class Schema:
    """Keywords as in draft 2020-12, with subschemas as `Schema`s, `type` a set and `const` an `enum`.

    `$contains` is `contains` with its least and most count, and `$once` asks for one spelling of each value.
    Three more say what a value must not be: `$except` lists values, `$without` is a pattern, and `$refuse` maps
    a type to the keyword that cannot be enforced on it.
    """

    def __init__(self, path: str, keywords: dict[str, Any]) -> None:
        self.path = path
        self.keywords = keywords

    def derive(self, keywords: dict[str, Any]) -> "Schema":
        spend(3)
        return Schema(self.path, keywords)

    def error(self, keyword: str, cause: str) -> GrammarError:
        return GrammarError(f"cannot enforce {keyword!r} at {self.path}: {cause}")

    @contextmanager
    def blame(self, keyword: str) -> Iterator[None]:
        try:
            yield
        except GrammarError as error:
            raise self.error(keyword, str(error)) from None


TRUE, FALSE = Schema("#", {}), Schema("#", {"type": frozenset()})


def type_of(value: Any) -> str:
    if isinstance(value, float):
        return "integer" if value.is_integer() else "fraction"
    return _PYTHON_TYPES.get(type(value), "object")


def identity(value: Any) -> Hashable:
    """Equal exactly for equal JSON values. In Python, 1 equals True."""
    spend(4)
    if isinstance(value, dict):
        return frozenset((key, identity(item)) for key, item in value.items())
    return type_of(value), tuple(map(identity, value)) if isinstance(value, list) else value


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def load(contents: Any) -> Schema:
    dialect = str(contents.get("$schema", "")) if isinstance(contents, dict) else ""
    draft = specification_with(
        dialect.replace("https://json-schema.org/draft-", "http://json-schema.org/draft-"), DRAFT202012
    )
    # Where no later draft is named, a keyword of draft 3 or of OpenAPI can only be meant as they have it.
    document = _Document(draft, is_lenient=draft is DRAFT3 or "json-schema.org/draft" not in dialect)
    return document.schema(contents, "#", document.root(Registry(), contents))


class _Document:
    def __init__(self, draft: Any, is_lenient: bool) -> None:
        self.ignores_ref_siblings = draft in (DRAFT3, DRAFT4, DRAFT6, DRAFT7)
        self.is_lenient = is_lenient
        self._draft = draft
        self._schemas: dict[int, Schema] = {}

    def root(self, registry: Any, contents: Any) -> Any:
        """An empty registry retrieves nothing, so a reference never leaves the document."""
        resource = self._draft.create_resource(contents)
        uri = (resource.id() if self._has_id(contents) else None) or ""
        return registry.with_resource(uri, resource).resolver(uri)

    def schema(self, contents: Any, path: str, resolver: Any) -> Schema:
        if isinstance(contents, bool):
            return TRUE if contents else FALSE
        if not isinstance(contents, dict):
            raise GrammarError(f"invalid JSON Schema: {path} must be a schema, not {contents!r:.50}")
        if id(contents) not in self._schemas:
            self._schemas[id(contents)] = _Written(self, contents, path, resolver)
        return self._schemas[id(contents)]

    def enter(self, resolver: Any, contents: Any) -> Any:
        return resolver.in_subresource(self._draft.create_resource(contents)) if self._has_id(contents) else resolver

    def _has_id(self, contents: Any) -> bool:
        if not isinstance(contents, dict) or not ("id" in contents or "$id" in contents):
            return False
        return all(isinstance(contents.get(key, ""), str) for key in ("id", "$id"))


class _Written(Schema):
    """A schema in the document. It is read on first use, so a definition that is never used cannot fail."""

    def __init__(self, document: _Document, contents: dict[str, Any], path: str, resolver: Any) -> None:
        self.path = path
        self._document, self._contents, self._resolver = document, contents, resolver

    @cached_property
    def keywords(self) -> dict[str, Any]:  # type: ignore[override]
        written = self._contents
        if "$ref" in written and self._document.ignores_ref_siblings:
            written = {"$ref": written["$ref"]}
        spend(10 + 3 * len(written))
        found: dict[str, Any] = {}
        for keyword, value in written.items():
            if keyword not in _ANNOTATIONS:
                self._read(keyword, value, found)
        if "properties" in found or self._document.is_lenient:
            self._read_draft3(written, found)
        if written.get("nullable") is True and self._document.is_lenient:
            return {"anyOf": [self.derive(found), self.derive({"type": _NAMED_TYPES["null"]})]}
        return found

    def _read_draft3(self, written: dict[str, Any], found: dict[str, Any]) -> None:
        for name, inner in written.get("properties", {}).items():
            if isinstance(inner, dict) and inner.get("required") is True:
                found.setdefault("required", []).append(name)
        if not self._document.is_lenient or written.keys().isdisjoint(("extends", "disallow", "divisibleBy")):
            return
        more = [self._child(base, "extends") for base in _listed(written.get("extends", []))]
        if "disallow" in written:
            more.append(self._child({"not": {"type": written["disallow"]}}, "disallow"))
        if "divisibleBy" in written:
            more.append(self._child({"multipleOf": written["divisibleBy"]}, "divisibleBy"))
        found["allOf"] = [*found.get("allOf", ()), *more]

    def _read(self, keyword: str, value: Any, found: dict[str, Any]) -> None:
        if keyword == "$ref":
            found[keyword] = self._resolve(self._checked(keyword, value, str))
        elif keyword == "type":
            found[keyword] = self._types(_listed(value))
        elif keyword == "const":
            found["$const"] = self.derive({"enum": [value]})
        elif keyword == "required":
            if not isinstance(value, bool):
                found[keyword] = [self._checked(keyword, name, str) for name in self._checked(keyword, value, list)]
        elif keyword == "items" and isinstance(value, list):
            found["prefixItems"] = [self._child(item, keyword, index) for index, item in enumerate(value)]
            if "additionalItems" in self._contents:
                found["items"] = self._child(self._contents["additionalItems"], "additionalItems")
        elif keyword == "substring_of":  # Formatron's README spells it so
            self._read("substringOf", value, found)
        elif keyword in _PLAIN:
            found[keyword] = self._checked(keyword, value, _PLAIN[keyword])
        elif keyword in _COUNTS:
            found[keyword] = self._count(keyword, value)
        elif keyword in _NUMBERS:
            self._read_number(keyword, value, found)
        elif keyword in _SCHEMAS:
            found[keyword] = self._child(value, keyword)
        elif keyword in _LISTS:
            found[keyword] = [
                self._child(item, keyword, i) for i, item in enumerate(self._checked(keyword, value, list))
            ]
        elif keyword in _MAPS:
            found[keyword] = {
                key: self._child(item, keyword, key) for key, item in self._checked(keyword, value, dict).items()
            }
        elif keyword in _DEPENDENCIES:
            for key, needs in self._checked(keyword, value, dict).items():
                schema = self._child(
                    {"required": _listed(needs)} if isinstance(needs, list | str) else needs, keyword, key
                )
                found.setdefault("dependentSchemas", []).append((key, schema))
        elif keyword == "contains":
            most = self._contents.get("maxContains") and self._count("maxContains", self._contents["maxContains"])
            least = self._count("minContains", self._contents.get("minContains", 1))
            found["$contains"] = self._child(value, keyword), least, most
        elif keyword in _REFUSED:
            raise self.error(keyword, "it is not supported; use '$ref'")

    def _count(self, keyword: str, value: Any) -> int:
        if type_of(value) != "integer" or value < 0:
            raise self.error(keyword, f"{value!r:.50} is not a count")
        return int(value)

    def _read_number(self, keyword: str, value: Any, found: dict[str, Any]) -> None:
        if isinstance(value, bool) and keyword.startswith("exclusive"):  # draft 4: it qualifies the other bound
            bound = self._contents.get(keyword.removeprefix("exclusive").lower())
            if not value or bound is None:
                return
            value = bound
        if (
            type_of(value) not in ("integer", "fraction")
            or abs(value) > sys.float_info.max
            or (keyword == "multipleOf" and value <= 0)
        ):
            raise self.error(keyword, f"{value!r:.50} is not a valid number here")
        found[keyword] = Fraction(repr(value))

    def _types(self, names: list[Any]) -> frozenset[str]:
        found: frozenset[str] = frozenset()
        for name in names:
            if not isinstance(name, str) or name.lower() not in _NAMED_TYPES:  # Gemini's are in capitals
                raise self.error("type", f"there is no type {name!r:.50}")
            found |= _NAMED_TYPES[name.lower()]
        return found

    def _checked(self, keyword: str, value: Any, kind: type) -> Any:
        if not isinstance(value, kind):
            raise self.error(keyword, f"expected a {kind.__name__}, not {value!r:.50}")
        return value

    def _child(self, contents: Any, *steps: str | int) -> Schema:
        spend(6)
        path = "/".join([self.path, *(str(step).replace("~", "~0").replace("/", "~1") for step in steps)])
        return self._document.schema(contents, path, self._document.enter(self._resolver, contents))

    def _resolve(self, reference: str) -> Schema:
        spend(40)
        try:
            resolved = self._resolver.lookup(reference)
        except RecursionError:
            raise
        except Exception as error:  # it also walks the schema, and trips over malformed parts in many ways
            raise self.error("$ref", f"{reference!r} is not there, and nothing is fetched") from error
        return self._document.schema(resolved.contents, reference, resolved.resolver)
