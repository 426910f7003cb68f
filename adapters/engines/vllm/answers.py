"""Find the constrained text in what vLLM returned. The client has no tokenizer, so it takes each byte as a token."""

import re
from typing import Any, NamedTuple

from vocabridge.constraint import Constraint
from vocabridge.decoding.markers import WHITESPACE, Markers, StartAfter, as_list, without_padding
from vocabridge.errors import GenerationError, GrammarError, UsageError
from vocabridge.grammar import Grammar
from vocabridge.matcher import Matcher
from vocabridge.results.parsers import Structured
from vocabridge.vocab.vocabulary import Vocabulary

_EOS = 256
_BYTES = Vocabulary([*(bytes([byte]) for byte in range(256)), b"</s>"], _EOS)


class Ending(NamedTuple):
    """What only the scheduler knows. It travels as the `stop_reason` of a text that was finished under its grammar."""

    length: int  # of the constrained text, in characters
    was_shortened: bool

    def write(self) -> str:
        return f"vocabridge: {self.length} characters" + ", shortened" * self.was_shortened

    @classmethod
    def read(cls, stop_reason: Any) -> "Ending | None":
        found = re.fullmatch(r"vocabridge: (\d+) characters(, shortened)?", str(stop_reason))
        return cls(int(found[1]), bool(found[2])) if found else None


def text_of(completion: Any) -> str:
    if hasattr(completion, "delta"):
        raise UsageError("a chunk of a stream holds only part of the text; join the parts, and call grammar.parse")
    if not hasattr(completion, "message") and not hasattr(completion, "text"):
        raise UsageError(f"expected one of `outputs` or `choices`, not a {type(completion).__name__}")
    if not hasattr(completion, "message"):
        return completion.text or ""
    if completion.message.tool_calls:
        raise GenerationError("the model called one of the request's tools instead; read message.tool_calls")
    return completion.message.content or ""


def byte_matcher(grammar: Grammar) -> Matcher | None:
    """None for a grammar that names tokens. A text does not show those, so only the scheduler can vouch for it."""
    if grammar.kind in ("lark", "gbnf") and "<[" in grammar.source:
        return None
    try:
        return Constraint(grammar, _BYTES).matcher()
    except GrammarError:
        return None


def answer_in(
    text: str, grammar: Grammar, start_after: StartAfter, leading_space: bool | None, ending: Ending | None
) -> str:
    """Raises unless it fits the grammar, since some of vLLM's options drop a constraint without a word."""
    if ending:
        return text[max(len(text) - ending.length, 0) :]
    matcher = byte_matcher(grammar)
    for answer in _possible(text, matcher, start_after, leading_space):
        if isinstance(grammar.parse, Structured):  # which checks the text as it cuts it
            return answer
        if matcher and matcher.validate([*answer.encode(), _EOS]) > len(answer.encode()):
            return answer
    raise GenerationError(
        f"the text does not fit the grammar, so vLLM did not apply it, as under beam search or while a reasoning "
        f"parser waits: {text[-80:]!r}"
    )


def _possible(text: str, matcher: Matcher | None, start_after: StartAfter, leading_space: bool | None) -> list[str]:
    """What follows a marker, and the whole text, as the prompt or a reasoning parser may have dealt with the marker."""
    never_first = bytes([byte for byte in WHITESPACE if matcher and not matcher.validate([byte])])
    found = [text.removeprefix(" ") if leading_space else text.lstrip(never_first.decode())]
    if spelled := [marker for marker in as_list(start_after) if isinstance(marker, str)]:
        owed, rest = Markers.read(spelled, _BYTES).find(b"", text.encode())
        if owed is not None:
            found.insert(0, without_padding(owed, never_first, rest)[1].decode())
    return found
