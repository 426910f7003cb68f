"""The text of a grammar, and the one tree that it is read into."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from vocabridge.errors import GrammarError
from vocabridge.readers.composition import read_composition
from vocabridge.readers.gbnf import read_gbnf
from vocabridge.readers.json_schema.values import read_schema
from vocabridge.readers.kbnf import read_kbnf
from vocabridge.readers.parts import BYTES_PER_STEP, Parts
from vocabridge.readers.regex import read_regex
from vocabridge.readers.tool_calls.turns import read_turn
from vocabridge.tree.json_nodes import DEFAULT_PUNCTUATION, Punctuation
from vocabridge.tree.limits import MAX_CHOICES, MAX_SHORT_SOURCE, MAX_SOURCE, MAX_WHITESPACE, check, limited_work, spend
from vocabridge.tree.nodes import NOTHING, Node, Rule, Text, alt, lexeme
from vocabridge.vocab.vocabulary import Vocabulary

_FIXED_BYTES = 5000
_PART_KINDS = ("json_schema", "regex", "choice", "gbnf", "kbnf", "tools")


@dataclass(frozen=True)
class Source:
    """What a backend sees of a `Grammar`. The vocabulary is for the tokens that it names."""

    kind: str
    source: str
    max_whitespace: int | None = None
    vocab: Vocabulary | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.max_whitespace is not None and (type(self.max_whitespace) is not int or self.max_whitespace < 0):
            raise GrammarError(f"max_whitespace must be None or an int of 0 or more, not {self.max_whitespace!r}")
        check(self.max_whitespace or 0, MAX_WHITESPACE, "max_whitespace")
        longest = MAX_SHORT_SOURCE if self.kind in ("lark", "regex") else MAX_SOURCE
        check(len(self.source), longest, f"the length of the {self.kind} grammar")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.kind, self.source, self.max_whitespace)

    @property
    def ends_at_first_match(self) -> bool:
        return self.kind == "kbnf"

    @property
    def is_composed(self) -> bool:
        return self.kind in ("composition", "tools")

    @property
    def may_name_tokens(self) -> bool:
        return self.is_composed or self.kind in ("gbnf", "lark")

    @property
    def has_rules(self) -> bool:
        """Whether its author wrote rules, which may be of any shape."""
        return self._reading[2] if self.is_composed else self.kind in ("kbnf", "gbnf")

    @property
    def punctuation(self) -> Punctuation:
        return DEFAULT_PUNCTUATION if self.max_whitespace is None else Punctuation(self.max_whitespace)

    @property
    def tree(self) -> Node:
        return self._reading[0]

    @property
    def bytes_held(self) -> int:
        """An estimate for the text and, if it has been read, its tree."""
        steps = self._reading[1] if "_reading" in vars(self) else 0
        return _FIXED_BYTES + len(self.source) + BYTES_PER_STEP * steps

    @cached_property
    def _reading(self) -> tuple[Node, int, bool]:
        parts = Parts(self.vocab)
        with limited_work() as work:
            root = self._read(parts)
        if root is NOTHING:
            raise GrammarError(f"no text matches the {self.kind} grammar")
        return root, work.spent, parts.has_rules

    def _read(self, parts: Parts) -> Node:
        def read_part(spec: Any) -> Node:
            return read_composition(spec, parts, lambda leaf: _read_leaf(leaf, parts))

        match self.kind:
            case "json_schema":
                return read_schema(self.source, self.punctuation)
            case "regex":
                return lexeme(read_regex(self.source))
            case "choice":
                return _read_choices(self.source)
            case "gbnf":
                return read_gbnf(self.source, parts)
            case "kbnf":
                return read_kbnf(self.source, self.punctuation)
            case "composition":
                return read_part(_loaded(self))
            case "tools":
                return read_turn(_loaded(self), parts, read_part)
        raise GrammarError(f"only llguidance can run a {self.kind} grammar; use backend='llguidance'")


def _read_leaf(spec: dict[str, Any], parts: Parts) -> Node:
    """As a rule of its own, so that a text is cut around it and never inside it."""
    if spec["kind"] not in _PART_KINDS:
        raise GrammarError(f"a {spec['kind']!r:.50} grammar cannot be part of a composition")
    leaf = Source(spec["kind"], spec["source"], spec.get("max_whitespace"))
    if leaf.is_composed:
        return leaf._read(parts)
    parts.has_rules |= leaf.has_rules
    return parts.once(leaf, lambda: NOTHING if (root := leaf._read(parts)) is NOTHING else Rule(root))


def _loaded(source: Source) -> Any:
    try:
        return json.loads(source.source)
    except (ValueError, RecursionError) as error:
        raise GrammarError(f"invalid {source.kind} grammar: {error}") from error


def _read_choices(text: str) -> Node:
    try:
        options = json.loads(text)
        if not isinstance(options, list):
            raise TypeError(f"it is a {type(options).__name__}")
        "".join(options).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise GrammarError(f"the choices must be a JSON list of strings of valid Unicode: {error}") from error
    check(len(options), MAX_CHOICES, "the number of choices")
    spend(10 * len(options))
    return alt(map(Text, dict.fromkeys(options)))
