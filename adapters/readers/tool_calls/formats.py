"""How a model writes its turn, as plain data. Each text here is *markup*, which may have holes."""

import json
import re
from dataclasses import asdict, dataclass
from typing import Any

from vocabridge.errors import GrammarError
from vocabridge.readers.parts import Parts
from vocabridge.readers.regex import read_regex
from vocabridge.tree.limits import MAX_NESTING, check
from vocabridge.tree.nodes import Node, Text, lexeme, optional, seq

# Characters for private use mark the holes, and the two ends of a part that may be left out.
NAME, ID, INDEX, ARGUMENTS, MAYBE, END_MAYBE = HOLES = "\ue000\ue001\ue002\ue003\ue004\ue005"

# A marker such as `<tool_call>` or `[ARGS]`, a word, or any other character but whitespace.
ATOM = re.compile(rf"<[^<>\s{HOLES}]+>|\[/?[A-Z][A-Z_ ]+\]|\w+|\S")
SPACE = lexeme(read_regex(r"(\r?\n){0,3}[ \t]{0,32}"))

_PIECE = re.compile(rf"({MAYBE}[^{END_MAYBE}]*{END_MAYBE}|[{HOLES}]|(?<!\w)\s+|\s+(?!\w)|\s\s+|\n)")


@dataclass(frozen=True)
class Calls:
    """One call is `opening call closing`. With a `between`, more may follow. The `ending` of the turn is optional."""

    opening: str
    call: str
    between: str | None
    closing: str
    ending: str


@dataclass(frozen=True)
class Tags:
    """Arguments that are not one JSON object. Each is `opening`, its key, and its value inside a pair of `wrappers`.

    There is a pair for each JSON type. A string stands as it is, unless it `is_quoted` as in Python. Nested values
    are in a `dialect`: "json", "python", or "bare", with no quotes around keys and `quote` around strings.
    """

    opening: str
    separator: str
    wrappers: tuple[tuple[str, str, str], ...]
    dialect: str = "json"
    is_quoted: bool = False
    quote: str = ""


@dataclass(frozen=True)
class Format:
    """`reasoning` is "none", "optional", or "opened" by the prompt. Free text holds none of the `triggers`."""

    calls: tuple[Calls, ...]
    tags: Tags | None
    triggers: tuple[str, ...]
    reasoning: str = "none"
    reasoning_markup: tuple[str, str] = ("", "")
    answer_markup: tuple[str, str] = ("", "")
    preambles: tuple[tuple[str, str], ...] = ()  # what may stand around text before calls
    has_text_after_calls: bool = False
    id_pattern: str = r"[A-Za-z0-9_.:-]{1,64}"

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Format":
        fields = json.loads(text, object_hook=lambda found: {key: _frozen(value) for key, value in found.items()})
        tags = fields["tags"] and Tags(**fields["tags"])
        return cls(**fields | {"calls": tuple(Calls(**each) for each in fields["calls"]), "tags": tags})


def markup(text: str, parts: Parts, holes: dict[str, Node] | None = None) -> Node:
    """Whitespace may vary, unless it is one space between two words."""
    found: list[Node] = []
    for piece in filter(None, _PIECE.split(text)):
        if piece[0] == MAYBE and len(piece) > 1:
            check(piece.count(MAYBE), MAX_NESTING, "the format's nesting")
            found.append(optional(markup(piece[1:-1], parts, holes)))
        elif piece in HOLES:
            if not holes or piece not in holes:
                raise GrammarError(f"invalid tool format: {text!r:.80} has a hole in the wrong place")
            found.append(holes[piece])
        elif piece.isspace():
            found.append(SPACE)
        else:
            found.append(parts.once(("markup", piece), lambda piece=piece: parts.markup(piece)))  # type: ignore[misc]
    return seq(*found)


def ending(text: str, parts: Parts) -> Node:
    """As much of the end of a turn as the model writes before its EOS."""
    vocab = parts.vocab
    for spelling in [vocab.tokens[eos_id].decode(errors="replace") for eos_id in vocab.eos_ids] if vocab else ():
        text = text.partition(spelling)[0] if spelling else text
    found = seq()
    for piece in reversed(re.split(r"(?<=[>\]])(?=\s*[<\[])", text)):
        found = optional(seq(markup(piece, parts), found))
    return found


def as_pattern(trigger: str) -> Node:
    """The regex for a trigger, in whatever way it is spaced."""
    words = trigger.split()
    return seq(*[node for word in words for node in (read_regex(r"\s*"), Text(word))][1:])


def first_marker(text: str) -> str:
    """The start of some markup that is enough to recognise it."""
    plain = re.split(f"[{HOLES}]", text)[0].strip()
    first = ATOM.match(plain)
    return first[0] if first and len(first[0]) > 2 and first[0][0] in "<[" else plain


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
