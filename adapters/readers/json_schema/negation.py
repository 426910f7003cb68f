"""The ways in which a value can fail a schema, for `not`, `oneOf` and `if`."""

from collections.abc import Iterator
from typing import Any

from vocabridge.readers.json_schema.formats import is_asserted
from vocabridge.readers.json_schema.schema import FALSE, TRUE, TYPES, Schema

_NUMBER, _STRING = frozenset({"integer", "fraction"}), frozenset({"string"})
_ARRAY, _OBJECT = frozenset({"array"}), frozenset({"object"})
_OPPOSITE_BOUNDS = {"minimum": "exclusiveMaximum", "maximum": "exclusiveMinimum"}
_OPPOSITE_BOUNDS |= {opposite: bound for bound, opposite in _OPPOSITE_BOUNDS.items()}
_COUNTED = {"Length": _STRING, "Items": _ARRAY, "Properties": _OBJECT}
# Failing one of these means that some item or key is wrong, which rules cannot keep track of.
_IRREVERSIBLE = {"multipleOf": _NUMBER, "format": _STRING, "substringOf": _STRING, "items": _ARRAY}
_IRREVERSIBLE |= {"uniqueItems": _ARRAY, "additionalProperties": _OBJECT, "patternProperties": _OBJECT}
_IRREVERSIBLE |= {"propertyNames": _OBJECT, "jsonOf": _STRING, "numberPattern": _NUMBER}


def excluding(schema: Schema, cause: str) -> Schema:
    """A marker for the values that fail a schema. `cause` is the keyword that asks for them."""
    return schema.derive({"$not": (cause, schema)})


def negate(schema: Schema, cause: str, unlisted: list[str] | None) -> list[Schema]:
    """Alternatives that together hold the values that fail a schema without logic.

    `unlisted` are the keys on which a value may fail its `additionalProperties`, if those are known.
    """
    ways: list[dict[str, Any]] = []
    for keyword, value in schema.keywords.items():
        if keyword == "additionalProperties" and unlisted is not None:
            ways += _failures("properties", dict.fromkeys(unlisted, value), cause)
        elif keyword == "items" and value.keywords and "prefixItems" not in schema.keywords:
            ways.append({"type": _ARRAY, "$contains": (excluding(value, cause), 1, None)})
        else:
            ways += _failures(keyword, value, cause)
    return list(map(schema.derive, ways))


def _failures(keyword: str, value: Any, cause: str) -> Iterator[dict[str, Any]]:
    if keyword == "$not":
        yield {"allOf": [value[1]]}
    elif keyword == "type":
        yield {"type": TYPES - value}
    elif keyword == "enum":
        yield {"$except": value}
    elif keyword == "pattern":
        yield {"type": _STRING, "$without": value}
    elif keyword == "required":
        yield from ({"type": _OBJECT, "properties": {name: FALSE}} for name in value)
    elif keyword == "properties":
        for name, inner in value.items():
            yield {"type": _OBJECT, "required": [name], "properties": {name: excluding(inner, cause)}}
    elif keyword == "prefixItems":
        for index, inner in enumerate(value):
            yield {"type": _ARRAY, "minItems": index + 1, "prefixItems": [*[TRUE] * index, excluding(inner, cause)]}
    elif keyword == "$unevaluated":
        types = _ARRAY if value[0] == "unevaluatedItems" else _OBJECT
        yield {"type": types, "$refuse": dict.fromkeys(types, f"{value[0]} under {cause}")}
    elif keyword == "$contains":
        inner, least, most = value
        if least:
            yield {"type": _ARRAY, "$contains": (inner, 0, least - 1)}
        if most is not None:
            yield {"type": _ARRAY, "$contains": (inner, most + 1, None)}
    elif keyword in _OPPOSITE_BOUNDS:
        yield {"type": _NUMBER, _OPPOSITE_BOUNDS[keyword]: value}
    elif keyword.startswith("max"):
        yield {"type": _COUNTED[keyword[3:]], "min" + keyword[3:]: value + 1}
    elif keyword.startswith("min"):
        if value:
            yield {"type": _COUNTED[keyword[3:]], "max" + keyword[3:]: value - 1}
    elif keyword == "$refuse":
        yield {"type": frozenset(value), keyword: value}
    elif _has_effect(keyword, value):
        types = _IRREVERSIBLE[keyword]
        yield {"type": types, "$refuse": dict.fromkeys(types, f"{keyword} under {cause}")}


def _has_effect(keyword: str, value: Any) -> bool:
    if keyword == "format":
        return is_asserted(value)
    return keyword == "jsonOf" or bool(value.keywords if isinstance(value, Schema) else value)
