"""The result of a grammar of tools: a message, with its calls parsed."""

import ast
import hashlib
import json
import re
from dataclasses import dataclass, field
from typing import Any

from vocabridge.readers.source import Source
from vocabridge.readers.tool_calls.formats import Tags
from vocabridge.results.composed import Part
from vocabridge.results.cutting import Span
from vocabridge.results.parsers import Cut, Parse, Structured, partial_json

_ID_LENGTH = 9  # which Mistral's templates insist on
_IN_JSON = {"True": "true", "False": "false", "None": "null"}


@dataclass(frozen=True)
class ToolCall:
    """`arguments` is plain JSON data. For a tool that is a model or a function, `parsed` has them validated."""

    name: str
    arguments: dict[str, Any]
    id: str = field(default="", compare=False)
    parsed: Any = field(default=None, compare=False, repr=False)

    def to_openai(self) -> dict[str, Any]:
        function = {"name": self.name, "arguments": json.dumps(self.arguments, ensure_ascii=False)}
        return {"id": self.id, "type": "function", "function": function}


@dataclass(frozen=True)
class Message:
    """A model's turn. `parsed` is the result of the `content` grammar, if there was one and no tool was called."""

    reasoning: str | None = None
    content: str | None = None
    tool_calls: list[ToolCall] = field(default_factory=list)
    parsed: Any = field(default=None, compare=False, repr=False)

    def to_openai(self) -> dict[str, Any]:
        """An assistant message to append to the conversation, for an OpenAI client or a chat template."""
        message: dict[str, Any] = {"role": "assistant", "content": self.content or ""}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        if self.tool_calls:
            message["tool_calls"] = [call.to_openai() for call in self.tool_calls]
        return message


@dataclass(frozen=True)
class MessageParser(Structured):
    source: Source = field(repr=False)
    tags: Tags | None
    validators: tuple[tuple[str, Parse], ...] = ()
    answer: Part | None = None

    def value(self, span: Span, cut: Cut) -> Message:
        def text_of(*labels: str) -> str | None:
            texts = [child.text(cut.data).strip() for child in span.children if child.label in labels]
            return "\n".join(filter(None, texts)) or None

        calls = [self._call(child, cut) for child in span.children if child.label == "call"]
        answer = span.child("answer")
        parsed = self.answer.value(answer, cut) if answer and self.answer else None
        return Message(text_of("reasoning"), text_of("content", "answer"), list(filter(None, calls)), parsed)

    def _call(self, span: Span, cut: Cut) -> ToolCall | None:
        """None until its arguments begin, as the name could still go on."""
        tool = next((child for child in span.children if child.label != "id"), None)
        if not tool or not (written := tool.child("arguments")):
            return None
        name, arguments = tool.label[1], self._arguments(written, cut)
        own_id = span.child("id") or tool.child("id")
        made_up = hashlib.sha256(cut.salt + b"%d" % span.start).hexdigest()[:_ID_LENGTH]
        validate = dict(self.validators).get(name) if cut.is_complete else None
        parsed = validate(json.dumps(arguments)) if validate else None
        return ToolCall(name, arguments, own_id.text(cut.data) if own_id else made_up, parsed)

    def _arguments(self, span: Span, cut: Cut) -> dict[str, Any]:
        if self.tags is None:
            return dict(_loaded(span.text(cut.data), span) or {})
        found = {}
        for key, value in [argument.children for argument in span.children if len(argument.children) == 2]:
            text = value.text(cut.data)
            found[key.text(cut.data)] = text if value.label == "raw" else _loaded(_as_json(text, self.tags), value)
        return found


def _loaded(text: str, span: Span) -> Any:
    return partial_json(text) if span.end is None else json.loads(text)


def _as_json(text: str, tags: Tags) -> str:
    """A literal of any dialect, which may be unfinished."""
    quote = re.escape(tags.quote) or "(?!)"
    token = re.compile(
        rf"""{quote}(?P<raw>.*?)(?:{quote}|\Z) | "(?:[^"\\]|\\.)*"? | (?P<python>'(?:[^'\\]|\\.)*')
        | (?<=[{{,])\s*(?P<key>[^\s"'{{}}\[\],:<][^"{{}}\[\],:]*)(?=:) | (?P<constant>True|False|None)""",
        re.VERBOSE | re.DOTALL,
    )

    def converted(found: re.Match[str]) -> str:
        if found["constant"]:
            return _IN_JSON[found[0]]
        if found["python"]:
            return json.dumps(ast.literal_eval(found[0]))
        return json.dumps(found[found.lastgroup]) if found.lastgroup else found[0]

    return token.sub(converted, text)
