"""Find the constrained text in what vLLM returned. The client has no tokenizer, so it takes each byte as a token."""

from vocabridge.constraint import Constraint
from vocabridge.decoding.markers import WHITESPACE, Markers, StartAfter, as_list, without_padding
from vocabridge.errors import GrammarError, UsageError
from vocabridge.grammar import Grammar
from vocabridge.vocab.vocabulary import Vocabulary

_BYTES = Vocabulary([*(bytes([byte]) for byte in range(256)), b""], eos_ids=256)


def answer_in(text: str, grammar: Grammar, start_after: StartAfter, leading_space: bool | None) -> str:
    if not all(isinstance(marker, str) for marker in as_list(start_after)):
        raise UsageError("to find the answer in the text, give start_after as the token's spelling")
    owed, rest = (None, b"") if start_after is None else Markers.read(start_after, _BYTES).find(b"", text.encode())
    if owed is None:  # the prompt or a reasoning parser has already dealt with any marker
        if leading_space:
            return text.removeprefix(" ")
        owed, rest = b"", text.encode()
    return without_padding(owed, _never_first(grammar) if rest[:1].isspace() else b"", rest)[1].decode()


def _never_first(grammar: Grammar) -> bytes:
    try:
        matcher = Constraint(grammar, _BYTES).matcher()
    except GrammarError:  # it names tokens
        return b""
    return bytes([byte for byte in WHITESPACE if not matcher.validate([byte])])
