"""Find the schema inside what APIs wrap it in: a tool, a function or a `response_format`."""

from typing import Any

_HOLDERS = ("json_schema", "function", "schema", "parameters", "inputSchema", "input_schema", "parametersJsonSchema")
_LABELS = {"name", "title", "description", "strict", "annotations", "outputSchema", "cache_control", "_meta", "icons"}
_TYPES = ("json_schema", "json_object", "function", "custom")
_NO_ARGUMENTS = {"type": "object", "additionalProperties": False}


def unwrapped(contents: Any) -> Any:
    """`{"name": "f", "parameters": schema}` gives `schema`. No keyword of JSON Schema occurs in an envelope."""
    if not isinstance(contents, dict):
        return contents
    kind = contents.get("type")
    if kind not in _TYPES and not contents.keys() <= _LABELS.union(_HOLDERS):
        return contents
    for holder in _HOLDERS:
        if isinstance(inner := contents.get(holder), dict):
            is_bare_function = holder == "function" and inner.keys() <= _LABELS
            return _NO_ARGUMENTS if is_bare_function else unwrapped(inner)
    if kind == "json_object":
        return {"type": "object"}
    return _NO_ARGUMENTS if kind == "function" else contents
