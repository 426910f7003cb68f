"""Messages and tools in the form that chat templates take."""

import inspect
import json
from collections.abc import Mapping
from typing import Any

from vocabridge.readers.tool_calls.definitions import read_tool


class Arguments(dict[str, Any]):
    """OpenAI's messages have a call's arguments as JSON text. Most templates want a dict, and some want that text."""

    def __str__(self) -> str:
        return json.dumps(self, ensure_ascii=False)

    def __add__(self, other: str) -> str:
        return str(self) + other

    def __radd__(self, other: str) -> str:
        return other + str(self)


def for_template(message: Mapping[str, Any]) -> Mapping[str, Any]:
    calls = message.get("tool_calls")
    return {**message, "tool_calls": list(map(_call, calls))} if isinstance(calls, list) and calls else message


def tool_for_template(tool: Any, takes_functions: bool) -> Any:
    """A dict in OpenAI's form, or in a template's own, stays as it is."""
    is_foreign = isinstance(tool, Mapping) and not {"input_schema", "inputSchema"}.isdisjoint(tool)
    # transformers describes a function itself, from a docstring in Google's style.
    is_function = inspect.isroutine(tool) and "Args:" in (tool.__doc__ or "")
    if (isinstance(tool, Mapping) and not is_foreign) or (is_function and takes_functions):
        return tool
    return read_tool(tool).to_openai()


def _call(call: Any) -> Any:
    try:
        return {
            **call,
            "function": {**call["function"], "arguments": Arguments(json.loads(call["function"]["arguments"]))},
        }
    except (TypeError, ValueError, KeyError):  # it is a dict already, or no JSON object
        return call
