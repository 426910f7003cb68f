"""Tools as people define them: the dicts of OpenAI, Anthropic, Gemini and MCP, Pydantic models, and functions."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from vocabridge.errors import GrammarError

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema")
_LISTS_ITS_KEYS = {"$ref", "allOf", "anyOf", "oneOf", "if", "dependentSchemas", "patternProperties"}


class Tool(NamedTuple):
    name: str
    description: str
    schema: dict[str, Any]
    annotation: Any = None  # the model or function, if it was given as one

    def to_openai(self) -> dict[str, Any]:
        """For a prompt, so a type has the schema that Pydantic prints, with its descriptions and defaults."""
        schema = self.schema
        if self.annotation is not None:
            from vocabridge.readers.python_types import Validator

            schema = Validator(self.annotation).adapter.json_schema()
        return {
            "type": "function",
            "function": {"name": self.name, "description": self.description, "parameters": schema},
        }

    def grammar_schema(self) -> tuple[dict[str, Any], Callable[[str], Any] | None]:
        """The schema of its arguments, and their parser if they have a type."""
        if self.annotation is not None:
            from vocabridge.readers.python_types import schema_and_parser

            schema, parse = schema_and_parser(self.annotation)
            return schema | {"type": "object"}, parse
        schema = self.schema
        # No tool can use an argument that it does not list, so none is allowed unless the schema asks for it.
        is_plain = _LISTS_ITS_KEYS.isdisjoint(schema) and all(
            name in schema.get("properties", ()) for name in schema.get("required") or ()
        )
        return ({"additionalProperties": False} if is_plain else {}) | schema | {"type": "object"}, None


def read_tool(tool: Any) -> Tool:
    if not isinstance(tool, type) and hasattr(tool, "inputSchema"):  # an MCP client's own object
        return Tool(tool.name, tool.description or "", dict(tool.inputSchema))
    if callable(tool) and hasattr(tool, "__name__"):
        return Tool(tool.__name__, inspect.cleandoc(tool.__doc__ or ""), {}, tool)
    inner = tool.get("function", tool) if isinstance(tool, Mapping) else None
    if not isinstance(inner, Mapping) or not isinstance(inner.get("name"), str) or not inner["name"]:
        raise GrammarError(f"a tool must be a dict with a name, a Pydantic model or a function, not {tool!r:.100}")
    schema: Any = next((inner[key] for key in _SCHEMA_KEYS if inner.get(key) is not None), {})
    if not isinstance(schema, Mapping):
        raise GrammarError(f"tool {inner['name']!r}: its parameters must be a JSON Schema, not {schema!r:.100}")
    return Tool(inner["name"], inner.get("description") or "", dict(schema))
