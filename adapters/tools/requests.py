"""From the arguments of `Grammar.tools` to a source and its parser."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from vocabridge.errors import GrammarError
from vocabridge.readers.tool_calls.definitions import Tool, read_tool
from vocabridge.results.composed import Part
from vocabridge.results.messages import MessageParser
from vocabridge.tools.templates import format_of, turn_source

_MODES = {"auto": "auto", "required": "required", "any": "required", "none": "none"}


def message_parser(
    tools: Iterable[Any],
    template: Any,
    tool_choice: Any,
    parallel: bool,
    content: tuple[Any, Part] | None,
    variables: Mapping[str, Any],
) -> MessageParser:
    if isinstance(tools, str | Mapping) or not isinstance(tools, Iterable):
        raise GrammarError(f"tools must be a list, not a {type(tools).__name__}")
    listed = list(map(read_tool, tools))
    if repeated := [name for name, count in Counter(tool.name for tool in listed).items() if count > 1]:
        raise GrammarError(f"two tools are named {repeated[0]!r}")
    mode, chosen, is_single = _choice(tool_choice, listed)
    schemas, validators = [], []
    for tool in chosen:
        try:
            schema, validate = tool.grammar_schema()
            schemas.append((tool.name, json.dumps(schema, allow_nan=False)))
        except Exception as error:  # a type's own hooks may raise anything
            raise GrammarError(f"tool {tool.name!r}: {error}") from error
        if validate:
            validators.append((tool.name, validate))
    form, text = format_of(template, variables)
    source = turn_source(text, schemas, mode, bool(parallel) and not is_single, content and content[0])
    return MessageParser(source, form.tags, tuple(validators), content and content[1])


def _choice(choice: Any, tools: list[Tool]) -> tuple[str, list[Tool], bool]:
    """The mode, the tools that may be called, and whether there is exactly one call."""
    kind = choice.get("type") if isinstance(choice, Mapping) else "auto" if choice is None else choice
    if kind == "allowed_tools":
        allowed = choice.get("allowed_tools", choice)
        return _choice(allowed.get("mode"), [_named(read_tool(each).name, tools) for each in allowed.get("tools", ())])
    if not isinstance(kind, str) or kind not in _MODES:
        return "required", [_named(choice if isinstance(choice, str) else read_tool(choice).name, tools)], True
    if _MODES[kind] == "required" and not tools:
        raise GrammarError("tool_choice requires a call, but there is no tool")
    is_single = isinstance(choice, Mapping) and bool(choice.get("disable_parallel_tool_use"))
    return (_MODES[kind], tools, is_single) if tools and kind != "none" else ("none", [], False)


def _named(name: str, tools: list[Tool]) -> Tool:
    for tool in tools:
        if tool.name == name:
            return tool
    raise GrammarError(f"tool_choice must be auto, required, none or one of the tools, not {name!r}")
