"""Formatron's `create_schema` turns a JSON Schema into types, and drops each keyword that it does not know.

So the types that it makes are given the schema that they came from.
"""

import types
import typing
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

from formatron.schemas import json_schema

_SOURCE = "_vocabridge_source"
_VALUES = ("items", "additionalProperties", "contains", "propertyNames", "unevaluatedItems", "unevaluatedProperties")
_PARTS = ("allOf", "not", "if", "then", "else", "dependentSchemas")  # these describe only a part of their value
_LEFT_OUT = ("$id", "$schema", "$anchor", "$dynamicAnchor", "$defs", "definitions", "default", "examples")


class _Alias(types.GenericAlias):
    """`list[int]` and its like, with room for an attribute."""

    __hash__ = object.__hash__
    __eq__ = object.__eq__


def remember_sources() -> None:
    convert = json_schema._convert_json_schema_to_our_schema

    @wraps(convert)
    def convert_and_remember(schema: Any, known: dict[int, Any]) -> Any:
        made = convert(schema, known)
        if type(made) is types.GenericAlias:
            made = _Alias(typing.get_origin(made), typing.get_args(made))
        for each in typing.get_args(made) if typing.get_origin(made) is typing.Union else [made]:
            if type(each).__module__ != "typing" and source_of(each) is None:
                with suppress(TypeError, AttributeError):  # a type such as `int` takes none, and is never the root
                    setattr(each, _SOURCE, schema)
        return made

    json_schema._convert_json_schema_to_our_schema = convert_and_remember


def source_of(annotation: Any) -> dict[str, Any] | None:
    """Its references have been resolved, so it may hold itself."""
    try:
        source: dict[str, Any] = object.__getattribute__(annotation, _SOURCE)
    except AttributeError:
        return None
    return source


def as_formatron_reads(source: dict[str, Any], refer: Callable[[Any, bool], Any], is_whole: bool) -> dict[str, Any]:
    """One level of a source. `refer` gives the reference to an inner schema, and whether that describes a whole value.

    In Formatron, an object has no keys beyond its properties, and a pattern matches the whole string.
    """
    found = {keyword: value for keyword, value in source.items() if keyword not in _LEFT_OUT}
    for keyword, value in found.items():
        is_part = keyword in _PARTS or (keyword in ("anyOf", "oneOf") and "properties" in source)
        if keyword in ("properties", "patternProperties", "dependentSchemas"):
            found[keyword] = {name: refer(inner, not is_part) for name, inner in value.items()}
        elif keyword in ("allOf", "anyOf", "oneOf", "prefixItems"):
            found[keyword] = [refer(inner, not is_part) for inner in value]
        elif keyword in _VALUES or keyword in _PARTS:
            found[keyword] = refer(value, not is_part)
    if "pattern" in found:
        found["pattern"] = f"^(?:{found['pattern']})$"
    if is_whole and "properties" in found:
        if found.get("additionalProperties") is True:
            del found["additionalProperties"]
        found.setdefault("unevaluatedProperties", False)
    return found
