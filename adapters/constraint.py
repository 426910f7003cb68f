"""A grammar compiled for a vocabulary."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from vocabridge.decoding.compiled import CompiledGrammar, compile_once
from vocabridge.decoding.gates import Gate, leading_space_gate, marker_gate
from vocabridge.errors import GrammarError, VocabularyError
from vocabridge.grammar import Grammar
from vocabridge.loaders import load_vocabulary
from vocabridge.matcher import Matcher
from vocabridge.vocab.vocabulary import TokenIds, Vocabulary, as_ids


@dataclass(frozen=True, init=False)
class Constraint:
    """Compiles a grammar, or finds it in the cache. Immutable, picklable and safe to share between threads.

    `vocab` is a `Vocabulary`, or anything that `load_vocabulary` reads. `backend` defaults to kbnf for KBNF
    and Formatron, and to llguidance for the rest. `leading_space` lets the first token begin with a space
    that is not part of the text, which is how SentencePiece models start a word.
    """

    grammar: Grammar
    vocab: Vocabulary
    backend: str
    leading_space: bool

    def __init__(self, grammar: Grammar, vocab: Any, backend: str | None = None, leading_space: bool = False) -> None:
        if not isinstance(grammar, Grammar):
            raise GrammarError(f"expected a Grammar such as Grammar.regex(...), not a {type(grammar).__name__}")
        backend = backend or ("kbnf" if grammar.kind == "kbnf" else "llguidance")
        vocab = load_vocabulary(vocab)
        vars(self).update(grammar=grammar, vocab=vocab, backend=backend, leading_space=leading_space)
        vars(self)["_compiled"] = compile_once(grammar, vocab, backend)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.grammar, self.vocab, self.backend, self.leading_space)

    def matcher(
        self, stop_ids: TokenIds = (), start_after: int | str | None = None, prompt: Sequence[int] = ()
    ) -> Matcher:
        """A matcher for one sequence.

        `stop_ids` are more EOS tokens, for this matcher alone. With `start_after`, a token ID or a text such
        as `</think>`, generation is free until that marker, unless the token IDs in `prompt` end with it.
        """
        compiled: CompiledGrammar = vars(self)["_compiled"]
        stop_ids = as_ids(stop_ids, "stop_ids")
        if stray := [token_id for token_id in stop_ids if not 0 <= token_id < self.vocab.size]:
            raise VocabularyError(f"stop_ids {stray} are out of range for {self.vocab.size} logits")
        gate: Gate | None = leading_space_gate(self.vocab) if self.leading_space else None
        if start_after is not None and not (marker := marker_gate(self.vocab, start_after)).ends(prompt):
            gate = marker
        return Matcher(compiled, self.grammar.parse, stop_ids, gate)
