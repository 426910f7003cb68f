"""The tree for a model's whole turn: perhaps its reasoning, and then an answer or calls.

The source is JSON: `format`, `tools` as pairs of a name and a schema's text, `choice`, `parallel` and `content`.
"""

from collections.abc import Callable
from typing import Any

from vocabridge.errors import GrammarError
from vocabridge.readers.json_schema.values import read_schema
from vocabridge.readers.parts import Parts, free_text
from vocabridge.readers.regex import read_regex
from vocabridge.readers.tool_calls.formats import (
    ARGUMENTS,
    ID,
    INDEX,
    NAME,
    SPACE,
    Calls,
    Format,
    as_pattern,
    ending,
    first_marker,
    markup,
)
from vocabridge.readers.tool_calls.tags import TagWriter
from vocabridge.tree.composed import captured
from vocabridge.tree.json_nodes import DEFAULT_PUNCTUATION
from vocabridge.tree.limits import MAX_TOOLS, check
from vocabridge.tree.nodes import EMPTY, NOTHING, Node, Rule, Text, alt, lexeme, optional, repeat, seq


def read_turn(spec: Any, parts: Parts, read_content: Callable[[Any], Node]) -> Node:
    try:
        check(len(spec["tools"]), MAX_TOOLS, "the number of tools")
        answer = None if spec["content"] is None else read_content(spec["content"])
        return _Turn(spec["format"], spec["tools"], parts).read(spec["choice"], spec["parallel"], answer)
    except (TypeError, ValueError, KeyError, AttributeError, IndexError) as error:  # it may have come over the wire
        raise GrammarError(f"invalid grammar of tools: {error!r}") from error


class _Turn:
    def __init__(self, format_text: str, tools: list[list[str]], parts: Parts) -> None:
        self._format_text, self._format = format_text, Format.from_json(format_text)
        self._tools, self._parts = tools, parts

    def read(self, choice: str, parallel: bool, answer: Node | None) -> Node:
        form = self._format
        text = captured("content", self._text_without(*form.triggers))
        is_free = choice == "auto" and answer is None  # otherwise text could stand in for what was asked
        ways = []
        if choice != "none":
            preambles = [
                seq(self._markup(before), text, self._markup(after.lstrip())) for before, after in form.preambles
            ]
            calls = [
                self._calls(each, parallel, text if is_free and form.has_text_after_calls else EMPTY)
                for each in form.calls
            ]
            ways.append(seq(alt([SPACE, *preambles * is_free]), alt(calls)))
        if choice != "required":
            before, after = form.answer_markup
            written = text if answer is None else seq(SPACE, captured("answer", answer), SPACE)
            ways.append(seq(self._markup(before), written, ending(after.lstrip(), self._parts)))
        return seq(self._reasoning(), alt(ways))

    def _markup(self, text: str) -> Node:
        return markup(f" {text.lstrip()}" if text.strip() else "", self._parts)

    def _text_without(self, *triggers: str) -> Node:
        return self._parts.once(("without", *triggers), lambda: free_text(alt(map(as_pattern, triggers))))

    def _reasoning(self) -> Node:
        if self._format.reasoning == "none":
            return EMPTY
        opening, closing = (each.strip() for each in self._format.reasoning_markup)
        rest = seq(captured("reasoning", self._text_without(first_marker(closing))), markup(closing, self._parts))
        if self._format.reasoning == "opened":
            return rest
        return optional(alt([seq(self._markup(opening), rest), self._markup(closing)]))

    def _calls(self, form: Calls, parallel: bool, text_after: Node) -> Node:
        parts = self._parts
        holes = {
            ID: captured("id", self._regex(self._format.id_pattern)),
            INDEX: self._regex("[0-9]{1,4}"),
        }
        before_name, _, rest = form.call.partition(NAME)
        tools = alt(self._tool(name, schema, rest, holes) for name, schema in self._tools)
        call = captured("call", seq(markup(before_name, parts, holes), tools))
        more = repeat(seq(markup(form.between, parts, holes), call)) if parallel and form.between is not None else EMPTY
        # A server leaves out the EOS, which may be the very marker that closes the calls.
        closing = markup(form.closing, parts) if parts.vocab else ending(form.closing, parts)
        last = SPACE if text_after is EMPTY else text_after
        return seq(
            markup(form.opening.lstrip(), parts, holes), call, more, closing, last, ending(form.ending.lstrip(), parts)
        )

    def _regex(self, pattern: str) -> Node:
        return self._parts.once(("regex", pattern), lambda: lexeme(read_regex(pattern)))

    def _tool(self, name: str, schema: str, rest: str, holes: dict[str, Node]) -> Node:
        def read() -> Node:
            own = {NAME: Text(name), ARGUMENTS: captured("arguments", self._arguments(name, schema))}
            return captured(("tool", name), seq(name, markup(rest, self._parts, holes | own)))

        name.encode()  # it must be valid Unicode
        return self._parts.once((self._format_text, rest, name, schema), read)

    def _arguments(self, name: str, schema: str) -> Node:
        try:
            value = self._parts.once(("arguments", schema), lambda: read_schema(schema, DEFAULT_PUNCTUATION))
            found = TagWriter(self._format.tags, self._parts).arguments(value) if self._format.tags else Rule(value)
        except GrammarError as error:
            raise GrammarError(f"tool {name!r}: {error}") from error
        if found is NOTHING:
            raise GrammarError(f"tool {name!r}: its arguments cannot be written in this format")
        return found
