"""Arguments that a model writes as tags or as in Python. The tree of the tool's schema is rewritten for that."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from vocabridge.errors import GrammarError
from vocabridge.readers.parts import Parts, free_text
from vocabridge.readers.regex import read_regex
from vocabridge.readers.tool_calls.formats import Tags, first_marker, markup
from vocabridge.tree import finite
from vocabridge.tree.composed import AnyOrder, AtMost, Entries, Entry, FreeText, captured
from vocabridge.tree.json_nodes import Array, Common, Object, String
from vocabridge.tree.node_terms import NodeTerms
from vocabridge.tree.nodes import (
    ANY_TEXT,
    NOTHING,
    Alt,
    Node,
    Rule,
    Text,
    alt,
    lexeme,
    optional,
    reachable,
    seq,
)

_IN_PYTHON = {"true": "True", "false": "False", "null": "None"}
_PLAIN_KEY = r"[\w.-]+"
_SINGLE_QUOTED = r"""'([^'\\\n]|\\(['"\\nrt]|x[0-9a-f]{2}|u[0-9a-ce-f][0-9a-f]{3}|U000[0-9a-f]{5}))*'"""


class TagWriter:
    """Each argument is captured, and inside that its key, and its value as "raw" text or as a "literal"."""

    def __init__(self, tags: Tags, parts: Parts) -> None:
        self._tags, self._parts = tags, parts
        self._wrappers = {kind: (before, after) for kind, before, after in tags.wrappers}
        self._terms = NodeTerms()
        self._rewritten: dict[Node, Node] = {}

    def arguments(self, value: Node) -> Node:
        return alt(self._tagged(option) for option in _options(value) if isinstance(option, Object))

    def _tagged(self, node: Object) -> Node:
        if node.least > sum(member.is_required for member in node.members) or node.most is not None:
            raise GrammarError("this format has a tag for each argument, which cannot be counted; use 'required'")

        def argument(key: Node, value: Node) -> Node:
            return captured("argument", seq(captured("key", key), self._wrapped(value)))

        opening, separator = (markup(each, self._parts) for each in (self._tags.opening, self._tags.separator))
        return AnyOrder(Entries(self._entries(node, Text, self._bare_keys, argument), opening, separator))

    def _entries(
        self,
        node: Object,
        listed_key: Callable[[str], Node],
        other_keys: Callable[[Node], Node],
        entry: Callable[[Node, Node], Node],
    ) -> tuple[Entry, ...]:
        listed = [Entry(entry(listed_key(member.name), member.value), member.is_required) for member in node.members]
        return (*listed, *(Entry(entry(other_keys(key), value), may_repeat=True) for key, value in node.others))

    def _wrapped(self, value: Node) -> Node:
        """Text that could be either is a literal, so that `3` for an `int | str` is a number."""
        literals, raw = defaultdict(list), []
        for option in _options(value):
            kinds = _kinds(option)
            if kinds == ["string"] and not self._tags.is_quoted:
                raw.append(option)
                continue
            for kind in kinds:
                literals[self._wrappers[kind]].append(self._in_dialect(option))
        ways = [
            seq(markup(before, self._parts), captured("literal", Rule(alt(options))), markup(after, self._parts))
            for (before, after), options in literals.items()
        ]
        before, after = self._wrappers["string"]
        text = alt(self._raw(option, first_marker(after)) for option in raw)
        # Whitespace around a raw text belongs to the markup only where it is just as the template has it.
        spaces = before[len(before.rstrip()) :], after[: len(after) - len(after.lstrip())]
        inner = seq(optional(seq(spaces[0])), captured("raw", text), optional(seq(spaces[1])))
        return alt([*ways, seq(markup(before.rstrip(), self._parts), inner, markup(after.lstrip(), self._parts))])

    def _raw(self, node: Node, *avoided: str) -> Node:
        """The value of a JSON string, where it holds none of these texts."""
        if isinstance(node, Text):
            text = json.loads(node.text)
            return NOTHING if any(each in text for each in avoided) else seq(text)
        assert isinstance(node, String)
        unwanted = alt(map(Text, avoided))
        if node.content is ANY_TEXT and node.most is None:
            return self._parts.once(("text", *avoided), lambda: free_text(unwanted))
        content = finite.combine(self._terms, [node.content], [seq(ANY_TEXT, unwanted, ANY_TEXT)])
        if content is NOTHING or (node.most is not None and content.shortest > node.most):
            return NOTHING
        return FreeText(content if node.most is None else AtMost(content, node.most))

    def _bare_keys(self, keys: Node) -> Node:
        texts = [Text(json.loads(each.text)) for each in _options(keys) if isinstance(each, Text)]
        for each in _options(keys):
            if isinstance(each, String):
                content = finite.combine(self._terms, [each.content, read_regex(f"(?a){_PLAIN_KEY}")])
                texts.append(content if each.most is None else AtMost(content, each.most))  # type: ignore[arg-type]
        return alt(texts)

    def _in_dialect(self, node: Node) -> Node:
        constant = node.item if isinstance(node, Common) else node
        if isinstance(constant, Text) and constant.text in _IN_PYTHON:
            return alt([node, Text(_IN_PYTHON[constant.text])])
        if self._tags.dialect == "json":
            return node
        if node not in self._rewritten:
            if isinstance(node, Rule):
                self._rewritten[node] = rule = Rule()
                rule.body = self._in_dialect(node.body)
            else:
                self._rewritten[node] = self._rewrite(node)
        return self._rewritten[node]

    def _rewrite(self, node: Node) -> Node:
        match node:
            case Alt():
                return alt(map(self._in_dialect, node.items))
            case Array(is_unique=False, contains=()):
                return replace(node, first=tuple(map(self._in_dialect, node.first)), rest=self._in_dialect(node.rest))
            case Object(least=0, most=None):
                return self._object(node)
        return self._string(node) if _kinds(node) == ["string"] else node

    def _string(self, node: Node) -> Node:
        if self._tags.dialect == "bare":
            quote = markup(self._tags.quote, self._parts)
            return seq(quote, self._raw(node, self._tags.quote), quote)
        if isinstance(node, Text):
            return alt([node, Text(repr(json.loads(node.text)))])
        if isinstance(node, String) and node.content is ANY_TEXT and node.most is None:
            return alt([node, self._parts.once(_SINGLE_QUOTED, lambda: lexeme(read_regex(_SINGLE_QUOTED)))])
        return alt([node, seq("'", self._raw(node, "'", "\\", "\n"), "'")])

    def _object(self, node: Object) -> Node:
        marks = node.punctuation

        def entry(key: Node, value: Node) -> Node:
            return seq(key, marks.colon, self._in_dialect(value))

        if self._tags.dialect == "bare":
            entries = self._entries(node, Text, self._bare_keys, entry)
        else:
            entries = self._entries(node, self._quoted_key, self._in_dialect, entry)
        return seq("{", AnyOrder(Entries(entries, marks.space, marks.bare_comma)), marks.object_end)

    def _quoted_key(self, name: str) -> Node:
        return self._string(Text(json.dumps(name, ensure_ascii=False)))


def _options(value: Node) -> Iterator[Node]:
    found = reachable([value], lambda node: node.parts if isinstance(node, Alt | Rule) else ())
    return (node for node in found if not isinstance(node, Alt | Rule))


def _kinds(node: Node) -> list[str]:
    """The JSON types that a format might label it with."""
    node = node.item if isinstance(node, Common) else node
    if isinstance(node, String | Array | Object):
        return [type(node).__name__.lower()]
    first = node.text[0] if isinstance(node, Text) else "0"
    return {'"': ["string"], "t": ["boolean"], "f": ["boolean"], "n": ["null"]}.get(first, ["integer", "number"])
