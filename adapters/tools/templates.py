"""A template's format, checked against further renderings before it is trusted."""

import json
from collections.abc import Mapping
from typing import Any

from vocabridge.errors import GrammarError
from vocabridge.loaders import load_table
from vocabridge.readers.source import Source
from vocabridge.readers.tool_calls.formats import Format
from vocabridge.results.messages import MessageParser, ToolCall
from vocabridge.tools.derivation import Derivation
from vocabridge.tools.known import KNOWN
from vocabridge.tools.probes import KEYS, NAMES, Call, Prober
from vocabridge.tools.variants import with_variants
from vocabridge.vocab.cache import Cache
from vocabridge.vocab.table import TokenTable

_FORMATS = Cache(is_costly=True, most=32)
_FORMAT_BYTES = 5000

_CHECKS: list[Call] = [
    (NAMES[1], {KEYS[0]: 'Zoë\'s "two"\n  lines \\ 雪', KEYS[1]: [{"a": {"b": "x y"}}, [-1.5, None], True]}),
    (NAMES[0], {}),
    (NAMES[2], {KEYS[1]: [], KEYS[0]: "12"}),
]
_CHECK_SCHEMA = json.dumps(
    {
        "properties": {KEYS[0]: {"type": "string"}, KEYS[1]: {"type": "array"}},
        "additionalProperties": False,
        "type": "object",
    }
)


def format_of(template: Any, variables: Mapping[str, Any]) -> tuple[Format, str]:
    """The format, and its JSON. `template` is a format's name, Jinja text, or whatever has a chat template."""
    variables = dict(variables)
    text = variables.pop("chat_template", None)
    if isinstance(template, str) and (template in KNOWN or "{" in template):
        return format_in(None, KNOWN.get(template, template), variables)
    return format_in(load_table(template), text, variables)


def format_in(table: TokenTable | None, text: str | None, variables: dict[str, Any]) -> tuple[Format, str]:
    """Of a template's text, or else of the tokenizer's own."""

    def derive() -> tuple[Format, str]:
        try:
            found = _derive(Prober(table or _no_tokenizer(), text, variables))
        except GrammarError as error:
            advice = f"name a format as the template instead: {', '.join(KNOWN)}"
            raise GrammarError(
                f"cannot read a format of tool calls from the chat template: {error}; {advice}"
            ) from error
        return found, found.to_json()

    return _FORMATS.get((table, text, repr(variables)), derive, _FORMAT_BYTES + len(text or ""))


def turn_source(form: str, tools: list[tuple[str, str]], choice: str, parallel: bool, content: Any) -> Source:
    spec = {"format": form, "tools": tools, "choice": choice, "parallel": parallel, "content": content}
    return Source("tools", json.dumps(spec))


def _no_tokenizer() -> TokenTable:
    return TokenTable([], "bytes", template_tokens={"bos_token": "", "eos_token": ""})


def _derive(prober: Prober) -> Format:
    derivation = Derivation(prober)
    found = with_variants(derivation.format(), prober.prompt)
    source = turn_source(found.to_json(), [(name, _CHECK_SCHEMA) for name in NAMES], "auto", True, None)
    is_parallel = found.calls[0].between is not None
    for calls in [_CHECKS[:1], _CHECKS[1:2], _CHECKS[1:] if is_parallel else _CHECKS[2:]]:
        start, name, rest = prober.turn(calls).partition(calls[0][0])
        written = (found.reasoning_markup[1] if found.reasoning == "opened" else "") + derivation.own_part(start)
        written += name + derivation.up_to_the_end(rest)
        try:
            parsed = MessageParser(source, found.tags)(written).tool_calls
        except ValueError:
            parsed = None
        if parsed != [ToolCall(*call) for call in calls]:
            raise GrammarError(f"what it seemed to write does not hold for {written!r:.300}")
    return found
