"""Adjust a JSON Schema so that llguidance accepts no invalid instance."""

import json
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from vocabridge.errors import GrammarError
from vocabridge.grammar import Grammar
from vocabridge.readers.json_schema.formats import PATTERNS
from vocabridge.tree.limits import MAX_REPEAT, check, load_json

# Version 1.7 repeats its whitespace pattern, ignores the choice of escapes in keys, and writes arrays out item by item.
IS_OLD = version("llguidance").startswith("1.7.")
NO_CODE_ESCAPES = "json_allowed_escapes"

_MAX_COUNTS = {"Length": MAX_REPEAT, "Items": 4096 if IS_OLD else MAX_REPEAT, "Properties": MAX_REPEAT}
_LOOSE_FORMATS = ("date", "time", "date-time")  # its own allow 29 February in every year, and second 60 at any time
_DATA = ("const", "enum", "default", "examples")
_MAPS = ("properties", "patternProperties", "$defs", "definitions")


def prepare_schema(grammar: Grammar) -> str:
    schema = load_json(grammar.source)
    if isinstance(schema, bool):
        schema = {"allOf": [schema]}
    subschemas = list(_subschemas(schema, "#"))
    for path, subschema in subschemas:
        _tighten(subschema, path)
    whitespace = rf"[ \t\r\n]{{1,{grammar.max_whitespace}}}" if grammar.max_whitespace else None
    # This replaces the schema's own options, which could switch off keywords or the bound on whitespace.
    options = {"whitespace_pattern": whitespace, "whitespace_flexible": bool(whitespace)}
    # A key that is spelled with \u escapes would pass as one that is not listed. One of the two has to go.
    mixed = [inner for _, inner in subschemas if _is_open(inner) and inner.keys() & {"properties", "patternProperties"}]
    if mixed and any(_needs_code_escape(inner) for _, inner in subschemas):
        for inner in mixed:
            inner["additionalProperties"] = False
    elif mixed:
        options[NO_CODE_ESCAPES] = 'nrbtf"\\'
    return json.dumps(schema | {"x-guidance": options})


def _subschemas(value: Any, path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Every object that is not data, since a `$ref` can point anywhere."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _subschemas(item, f"{path}/{index}")
    elif isinstance(value, dict):
        yield path, value
        for keyword, item in value.items():
            if keyword in _MAPS and isinstance(item, dict):
                for name, inner in item.items():
                    yield from _subschemas(inner, f"{path}/{keyword}/{name}")
            elif keyword not in _DATA and isinstance(item, dict | list):
                yield from _subschemas(item, f"{path}/{keyword}")


def _needs_code_escape(schema: dict[str, Any]) -> bool:
    written = [schema.get("const"), schema.get("enum"), schema.get("required")]
    return "\\u" in json.dumps(written, ensure_ascii=False).replace("\\\\", "")


def _is_open(schema: dict[str, Any]) -> bool:
    return schema.get("additionalProperties") is not False or bool(schema.get("patternProperties"))


def _tighten(schema: dict[str, Any], path: str) -> None:
    if schema.get("format") in _LOOSE_FORMATS and isinstance(parts := schema.get("allOf", []), list):
        schema["allOf"] = [*parts, {"pattern": PATTERNS[schema.pop("format")]}]
    if any(isinstance(schema.get(keyword), str) for keyword in ("substringOf", "substring_of")):
        raise GrammarError(f"cannot enforce 'substringOf' at {path} on llguidance; use backend='kbnf'")
    for counted, limit in _MAX_COUNTS.items():
        if isinstance(least := schema.get("min" + counted), int | float):
            check(least, limit, f"'min{counted}' at {path}")
        if isinstance(most := schema.get("max" + counted), int | float):
            schema["max" + counted] = min(most, limit)
    least, required = schema.get("minProperties"), schema.get("required", [])
    if _is_open(schema) and isinstance(least, int | float) and isinstance(required, list) and least > len(required) + 1:
        raise GrammarError(f"cannot enforce 'minProperties' at {path}: a repeated key would count twice")
