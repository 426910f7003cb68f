"""What the output must look like, independent of any vocabulary or backend."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from vocabridge.errors import GrammarError
from vocabridge.tree.limits import MAX_CHOICES, MAX_SHORT_SOURCE, MAX_SOURCE, MAX_WHITESPACE, check

KINDS = ("json_schema", "regex", "choice", "kbnf", "lark", "gbnf")


@dataclass(frozen=True)
class Grammar:
    """A grammar as plain data. Build one with the class methods; `Constraint` compiles and checks it."""

    kind: str
    source: str
    max_whitespace: int = 64
    parse: Callable[[str], Any] = str  # turns complete text into `Matcher.result()`

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise GrammarError(f"unknown grammar kind {self.kind!r}; choose one of {KINDS}")
        if not isinstance(self.source, str):
            raise GrammarError(f"a {self.kind} grammar must be a str, not a {type(self.source).__name__}")
        if type(self.max_whitespace) is not int or self.max_whitespace < 0:
            raise GrammarError(f"max_whitespace must be an int of 0 or more, not {self.max_whitespace!r}")
        check(self.max_whitespace, MAX_WHITESPACE, "max_whitespace")
        longest = MAX_SHORT_SOURCE if self.kind in ("lark", "regex") else MAX_SOURCE
        check(len(self.source), longest, f"the length of the {self.kind} grammar")
        if self.kind not in ("regex", "choice"):
            # Text read from a file may begin with a byte-order mark; in a regex that is a character to match.
            object.__setattr__(self, "source", self.source.removeprefix("\ufeff"))

    @classmethod
    def json_schema(cls, schema: Any, max_whitespace: int = 64) -> "Grammar":
        """JSON that is valid for a schema: a dict, JSON text or Pydantic model.

        `max_whitespace` bounds each run of whitespace between elements, so that a model cannot pad forever.
        """
        parse = getattr(schema, "model_validate_json", json.loads)
        try:
            if hasattr(schema, "model_json_schema"):
                from vocabridge.readers.pydantic_schemas import FieldsOnly

                schema = schema.model_json_schema(schema_generator=FieldsOnly)
            elif isinstance(schema, str):
                schema = json.loads(schema.removeprefix("\ufeff"))
            if not isinstance(schema, Mapping | bool):
                raise TypeError(f"expected a JSON object or Pydantic model, not a {type(schema).__name__}")
            source = json.dumps(schema if isinstance(schema, bool) else dict(schema), allow_nan=False)
        except (TypeError, ValueError, RuntimeError) as error:
            raise GrammarError(f"invalid JSON Schema: {error}") from error
        return cls("json_schema", source, max_whitespace, parse)

    @classmethod
    def regex(cls, pattern: str) -> "Grammar":
        """Text that matches a pattern in full. The syntax is Rust's: no look-around or back-references."""
        return cls("regex", pattern)

    @classmethod
    def choice(cls, options: Iterable[str]) -> "Grammar":
        """Exactly one of these strings, each taken literally."""
        listed = list(options) if isinstance(options, Iterable) and not isinstance(options, str) else []
        if not listed or not all(isinstance(option, str) for option in listed):
            raise GrammarError(f"choice needs a non-empty list of strings, not {options!r}")
        check(len(listed), MAX_CHOICES, "the number of choices")
        return cls("choice", json.dumps(listed))

    @classmethod
    def kbnf(cls, text: str, max_whitespace: int = 64) -> "Grammar":
        """A KBNF grammar, starting at `start`. It is done at the first complete match.

        `#json"..."` stands for JSON that fits a schema, and `max_whitespace` applies there.
        """
        return cls("kbnf", text, max_whitespace)

    @classmethod
    def lark(cls, text: str) -> "Grammar":
        """A grammar in llguidance's dialect of Lark. It can name special tokens: `<|tool|>` or `<[7]>`."""
        return cls("lark", text)

    @classmethod
    def gbnf(cls, text: str) -> "Grammar":
        """A grammar in llama.cpp's GBNF, starting at `root`."""
        return cls("gbnf", text)

    @classmethod
    def formatron(cls, builder: Any, max_whitespace: int = 64) -> "Grammar":
        """The template of a Formatron `FormatterBuilder` as it is now. Its result is the dict of captures."""
        from vocabridge.formatron.template import Template  # loads Formatron and Pydantic

        template = Template.from_builder(builder)
        return cls("kbnf", template.kbnf, max_whitespace, template)
