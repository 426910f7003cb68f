"""Render made-up turns through a chat template."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from vocabridge.errors import GrammarError, UsageError
from vocabridge.prompts import render_chat
from vocabridge.vocab.table import TokenTable

Call = tuple[str, dict[str, Any]]

# Texts that no template holds, so that they can be found again.
QUESTION, THOUGHT, ANSWER = "zqquestion", "zqthought", "zqanswer"
NAMES, IDS = ("zqfirst", "zqsecond", "zqthird"), ("zqidalpha", "zqidbravo", "zqiddelta")
KEYS, VALUES = ("zqkeya", "zqkeyb"), ("zqvaluea", "zqvalueb")
REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning", "tool_plan")


class Prober:
    """Gives only what is rendered after the user's question."""

    def __init__(self, table: TokenTable, template: str | None, variables: Mapping[str, Any]) -> None:
        self._table, self._template, self._variables = table, template, variables
        specials = table.spellings(table.special_ids)
        self.source = template or " ".join(table.templates.values()) or " ".join(specials)
        try:
            self.prompt = self._render([], add_generation_prompt=True)
        except UsageError as error:
            raise GrammarError(str(error)) from error

    def turn(
        self, calls: Sequence[Call] = (), content: str = "", ids: Sequence[str] = IDS, thought_in: str = ""
    ) -> str:
        """An assistant's turn. It is empty if the template refuses it, or leaves out all its calls."""
        message: dict[str, Any] = {"role": "assistant", "reasoning_content": ""}
        if thought_in:
            message[thought_in] = THOUGHT
        results = []
        for (name, arguments), call_id in zip(calls, ids, strict=False):
            function = {"name": name, "arguments": json.dumps(arguments, ensure_ascii=False)}
            message.setdefault("tool_calls", []).append({"id": call_id, "type": "function", "function": function})
            results.append({"role": "tool", "tool_call_id": call_id, "name": name, "content": "0"})
        # Templates differ in what stands for no content, and Mistral's takes no turn of the model as the last.
        for no_content, following in ("", []), (None, []), ("", results or [{"role": "user", "content": "0"}]):
            try:
                text = self._render([message | {"content": content or no_content}, *following], bool(following))
            except UsageError:
                continue
            if not calls or calls[0][0] in text:
                return self._up_to_eos(text) if following else text
        return ""

    def _render(self, messages: list[dict[str, Any]], add_generation_prompt: bool) -> str:
        table = self._table
        variables = {
            **self._variables,
            "tools": list(map(_tool, NAMES)),
            "add_generation_prompt": add_generation_prompt,
        }
        rendered = render_chat(table, [{"role": "user", "content": QUESTION}, *messages], self._template, **variables)
        if not isinstance(rendered, str):
            rendered = b"".join(map(table.tokens.__getitem__, rendered)).decode(errors="replace")
        return rendered.rpartition(QUESTION)[2]

    def _up_to_eos(self, text: str) -> str:
        for spelling in self._table.spellings(self._table.eos):
            text = "".join(text.partition(spelling)[:2])
        return text


def _tool(name: str) -> dict[str, Any]:
    properties = {key: {"type": "string", "description": "A value."} for key in KEYS}
    parameters = {"type": "object", "properties": properties, "required": []}
    return {"type": "function", "function": {"name": name, "description": "A tool.", "parameters": parameters}}
