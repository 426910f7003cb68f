"""The text of a grammar, and the one tree that it is read into."""

import json
from dataclasses import dataclass
from functools import cached_property

from vocabridge.errors import GrammarError
from vocabridge.readers.gbnf import read_gbnf
from vocabridge.readers.json_schema.values import read_schema
from vocabridge.readers.kbnf import read_kbnf
from vocabridge.readers.regex import read_regex
from vocabridge.tree.json_nodes import Punctuation
from vocabridge.tree.limits import MAX_CHOICES, check, limited_work, spend
from vocabridge.tree.nodes import NOTHING, Node, Text, alt, lexeme

_FIXED_BYTES = 5000
_BYTES_PER_STEP = 15
_DEFAULT_PUNCTUATION = Punctuation(None)  # shared, so that what is known of it serves every grammar


@dataclass(frozen=True)
class Source:
    """What a backend sees of a `Grammar`."""

    kind: str
    source: str
    max_whitespace: int | None = None

    @property
    def ends_at_first_match(self) -> bool:
        return self.kind == "kbnf"

    @property
    def has_rules(self) -> bool:
        """Whether its author wrote rules, which may be of any shape."""
        return self.kind in ("kbnf", "gbnf")

    @property
    def punctuation(self) -> Punctuation:
        return _DEFAULT_PUNCTUATION if self.max_whitespace is None else Punctuation(self.max_whitespace)

    @property
    def tree(self) -> Node:
        return self._reading[0]

    @property
    def bytes_held(self) -> int:
        """An estimate for the text and, if it has been read, its tree."""
        steps = self._reading[1] if "_reading" in vars(self) else 0
        return _FIXED_BYTES + len(self.source) + _BYTES_PER_STEP * steps

    @cached_property
    def _reading(self) -> tuple[Node, int]:
        with limited_work() as work:
            root = self._read()
        if root is NOTHING:
            raise GrammarError(f"no text matches the {self.kind} grammar")
        return root, work.spent

    def _read(self) -> Node:
        match self.kind:
            case "json_schema":
                return read_schema(self.source, self.punctuation)
            case "regex":
                return lexeme(read_regex(self.source))
            case "choice":
                return _read_choices(self.source)
            case "gbnf":
                return read_gbnf(self.source)
            case "kbnf":
                return read_kbnf(self.source, self.punctuation)
        raise GrammarError(f"only llguidance can run a {self.kind} grammar; use backend='llguidance'")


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
