"""What the output must look like, independent of any vocabulary or backend."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, overload

from typing_extensions import TypeForm, TypeVar

from vocabridge.errors import GrammarError
from vocabridge.readers.regex import with_inline_flags
from vocabridge.tree.limits import MAX_CHOICES, MAX_SHORT_SOURCE, MAX_SOURCE, MAX_WHITESPACE, check

if TYPE_CHECKING:
    from pydantic import TypeAdapter

T = TypeVar("T", covariant=True, default=Any)  # the type of a result
U = TypeVar("U")

KINDS = ("json_schema", "regex", "choice", "kbnf", "lark", "gbnf")


@dataclass(frozen=True)
class Grammar(Generic[T]):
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
        if self.max_whitespace is not None and (type(self.max_whitespace) is not int or self.max_whitespace < 0):
            raise GrammarError(f"max_whitespace must be None or an int of 0 or more, not {self.max_whitespace!r}")
        check(self.max_whitespace or 0, MAX_WHITESPACE, "max_whitespace")
        longest = MAX_SHORT_SOURCE if self.kind in ("lark", "regex") else MAX_SOURCE
        check(len(self.source), longest, f"the length of the {self.kind} grammar")
        if self.kind not in ("regex", "choice"):
            # Text read from a file may begin with a byte-order mark; in a regex that is a character to match.
            object.__setattr__(self, "source", self.source.removeprefix("\ufeff"))

    @overload
    @classmethod
    def json_schema(cls, schema: str | bool | Mapping[str, Any], max_whitespace: int | None = None) -> "Grammar": ...

    @overload
    @classmethod
    def json_schema(cls, schema: "TypeAdapter[U]", max_whitespace: int | None = None) -> "Grammar[U]": ...

    @overload
    @classmethod
    def json_schema(cls, schema: TypeForm[U], max_whitespace: int | None = None) -> "Grammar[U]": ...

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
