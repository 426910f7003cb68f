"""What the output must look like, independent of any vocabulary or backend."""

import json
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

from typing_extensions import TypeForm

from vocabridge.errors import GrammarError
from vocabridge.readers.regex import with_inline_flags
from vocabridge.readers.source import Source
from vocabridge.results.composed import Composed, Part
from vocabridge.results.messages import Message
from vocabridge.tree.limits import MAX_CHOICES, check

if TYPE_CHECKING:
    from pydantic import TypeAdapter


KINDS = ("json_schema", "regex", "choice", "kbnf", "lark", "gbnf", "composition", "tools")


@dataclass(frozen=True)
class Grammar[T = Any]:
    """A grammar as plain data. Build one with the class methods; `Constraint` compiles and checks it."""

    kind: str
    source: str
    max_whitespace: int | None = None
    parse: Callable[[str], T] = str  # type: ignore[assignment]  # turns complete text into `Matcher.result()`

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise GrammarError(f"unknown grammar kind {self.kind!r}; choose one of {KINDS}")
        if not isinstance(self.source, str):
            raise GrammarError(f"a {self.kind} grammar must be a str, not a {type(self.source).__name__}")
        Source(self.kind, self.source, self.max_whitespace)  # it checks the limits
        if self.kind not in ("regex", "choice"):
            # Text read from a file may begin with a byte-order mark; in a regex that is a character to match.
            object.__setattr__(self, "source", self.source.removeprefix("\ufeff"))

    @overload
    @classmethod
    def json_schema(cls, schema: str | bool | Mapping[str, Any], max_whitespace: int | None = None) -> "Grammar": ...

    @overload
    @classmethod
    def json_schema[U](cls, schema: "TypeAdapter[U]", max_whitespace: int | None = None) -> "Grammar[U]": ...

    @overload
    @classmethod
    def json_schema[U](cls, schema: TypeForm[U], max_whitespace: int | None = None) -> "Grammar[U]": ...

    @overload
    @classmethod
    def json_schema(cls, schema: Any, max_whitespace: int | None = None) -> "Grammar": ...

    @classmethod
    def json_schema(cls, schema: Any, max_whitespace: int | None = None) -> "Grammar":
        """JSON for a schema (a dict or JSON text), a Python type, a `TypeAdapter`, or a function's parameters.

        The JSON may be compact, spaced or indented. With `max_whitespace`, any run of up to so many whitespace
        characters may stand between elements instead.
        """
        if schema is None or (isinstance(schema, list | int | float | bytes) and not isinstance(schema, bool)):
            raise GrammarError(f"expected a JSON Schema or a Python type, not a {type(schema).__name__}")
        parse: Callable[[str], Any] = json.loads
        what = "invalid JSON Schema"
        try:
            if isinstance(schema, str):
                schema = json.loads(schema.removeprefix("\ufeff"))
            elif not isinstance(schema, Mapping | bool):
                from vocabridge.readers.python_types import schema_and_parser  # loads Pydantic

                what = f"no grammar can be made for {schema!r:.100}"
                schema, parse = schema_and_parser(schema)
            if not isinstance(schema, Mapping | bool):
                raise TypeError(f"expected a JSON object, not a {type(schema).__name__}")
            source = json.dumps(schema if isinstance(schema, bool) else dict(schema), allow_nan=False)
        except Exception as error:  # a type's own hooks may raise anything
            raise GrammarError(f"{what}: {error}") from error
        return Grammar("json_schema", source, max_whitespace, parse)

    @classmethod
    def regex(cls, pattern: str | re.Pattern[str]) -> "Grammar[str]":
        """Text that `re.fullmatch` would match."""
        is_compiled = isinstance(pattern, re.Pattern) and isinstance(pattern.pattern, str)
        return Grammar("regex", with_inline_flags(pattern) if is_compiled else pattern)  # type: ignore[arg-type]

    @classmethod
    def choice(cls, options: Iterable[str]) -> "Grammar[str]":
        """Exactly one of these strings, each taken literally."""
        listed = list(options) if isinstance(options, Iterable) and not isinstance(options, str) else []
        if not listed or not all(isinstance(option, str) for option in listed):
            raise GrammarError(f"choice needs a non-empty list of strings, not {options!r}")
        check(len(listed), MAX_CHOICES, "the number of choices")
        return Grammar("choice", json.dumps(listed))

    @classmethod
    def kbnf(cls, text: str, max_whitespace: int | None = None) -> "Grammar[str]":
        """A KBNF grammar, starting at `start`. It is done at the first complete match.

        `#json"..."` stands for JSON that fits a schema, and `max_whitespace` applies there.
        """
        return Grammar("kbnf", text, max_whitespace)

    @classmethod
    def lark(cls, text: str) -> "Grammar[str]":
        """A grammar in llguidance's dialect of Lark. It can name special tokens: `<|tool|>` or `<[7]>`."""
        return Grammar("lark", text)

    @classmethod
    def gbnf(cls, text: str) -> "Grammar[str]":
        """A grammar in llama.cpp's GBNF, starting at `root`."""
        return Grammar("gbnf", text)

    @classmethod
    def formatron(cls, builder: Any, max_whitespace: int | None = None) -> "Grammar[dict[str, Any]]":
        """The template of a Formatron `FormatterBuilder` as it is now. Its result is the dict of captures."""
        from vocabridge.formatron.template import Template  # loads Formatron and Pydantic

        template = Template.from_builder(builder)
        return Grammar("kbnf", template.kbnf, max_whitespace, template)

    @classmethod
    def sequence(cls, *parts: "Grammar | str") -> "Grammar":
        """One part after another. A str stands for itself."""
        return _composed("sequence", parts)

    @classmethod
    def one_of(cls, *options: "Grammar | str") -> "Grammar":
        """Any one of these. If a text fits several, its result comes from the first."""
        if not options:
            raise GrammarError("one_of needs at least one option")
        return _composed("one_of", options)

    @classmethod
    def repeat(cls, part: "Grammar | str", least: int = 0, most: int | None = None) -> "Grammar":
        """A part, from `least` to `most` times."""
        if type(least) is not int or least < 0 or not (most is None or (type(most) is int and most >= least)):
            raise GrammarError(f"a repeat needs counts with 0 <= least <= most, not {least!r} and {most!r}")
        return _composed("repeat", [part], least=least, most=most)

    @classmethod
    def text(cls, until: str | Iterable[str] | None = None) -> "Grammar[str]":
        """Free text in which `until`, a str or several, does not occur. It does not consume what ends it."""
        listed = (
            []
            if until is None
            else list(until)
            if isinstance(until, Iterable) and not isinstance(until, str)
            else [until]
        )
        if not all(isinstance(each, str) and each for each in listed):
            raise GrammarError(f"until must be a str or several, none of them empty, not {until!r}")
        return Grammar("composition", json.dumps({"kind": "text", "until": listed}))

    @classmethod
    def token(cls, spelling_or_id: str | SupportsIndex) -> "Grammar[str]":
        """One token, special or not."""
        if not isinstance(spelling_or_id, str | SupportsIndex):
            raise GrammarError(f"a token is named by its spelling or its ID, not by {spelling_or_id!r}")
        name = spelling_or_id if isinstance(spelling_or_id, str) else operator.index(spelling_or_id)
        return Grammar("composition", json.dumps({"kind": "token", "token": name}))

    def named(self, name: str) -> "Grammar[dict[str, Any]]":
        """The result of a composition is a dict of its named parts. A name that can occur twice gives a list."""
        if not isinstance(name, str):
            raise GrammarError(f"a name must be a str, not {name!r}")
        return _composed("sequence", [self], name)

    @classmethod
    def tools(
        cls,
        tools: Iterable[Any],
        template: Any,
        tool_choice: Any = "auto",
        parallel: bool = True,
        content: "Grammar | None" = None,
        **variables: Any,
    ) -> "Grammar[Message]":
        """A model's whole turn, with calls in the format that its chat template shows.

        `template` is a tokenizer, anything else that has a chat template, Jinja text, or the name of a format.
        `variables` go to it as in `encode_chat`. `content` is a grammar for the answer when no tool is called.
        """
        from vocabridge.tools.requests import message_parser

        answer = None if content is None else _as_part(content)
        parser = message_parser(tools, template, tool_choice, parallel, answer, variables)
        return Grammar("tools", parser.source.source, parse=parser)


def _composed(how: str, parts: Iterable[Grammar | str], name: str | None = None, **fields: Any) -> Grammar:
    listed = list(map(_as_part, parts))
    source = Source("composition", json.dumps({"kind": how, "parts": [spec for spec, _ in listed], **fields}))
    return Grammar(source.kind, source.source, parse=Composed(source, how, tuple(part for _, part in listed), name))


def _as_part(part: Grammar | str) -> tuple[Any, Part]:
    """Its place in a composition's source, and in its parser."""
    if isinstance(part, str):
        return part, Part("text", str)
    if not isinstance(part, Grammar):
        raise GrammarError(f"a part must be a str or a Grammar such as Grammar.json_schema(...), not {part!r:.100}")
    if part.kind in ("kbnf", "lark"):
        raise GrammarError(f"a {part.kind} grammar decides itself where it ends, so it cannot be a part; use GBNF")
    leaf = {"kind": part.kind, "source": part.source, "max_whitespace": part.max_whitespace}
    return json.loads(part.source) if part.kind == "composition" else leaf, Part(part.kind, part.parse)
