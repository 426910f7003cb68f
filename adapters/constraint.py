"""A grammar compiled for a vocabulary."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from vocabridge.decoding.compiled import CompiledGrammar, compile_once
from vocabridge.decoding.gates import Gate, leading_space_gate, marker_gate
from vocabridge.errors import GrammarError, UsageError, VocabularyError
from vocabridge.grammar import Grammar
from vocabridge.loaders import load_vocabulary
from vocabridge.matcher import Matcher
from vocabridge.readers.source import Source
from vocabridge.vocab.vocabulary import TokenIds, Vocabulary, as_ids


@dataclass(frozen=True, init=False)
class Constraint:
    """Compiles a grammar, or finds it in the cache. Immutable, picklable and safe to share between threads.

    `vocab` is a `Vocabulary`, or anything that `load_vocabulary` reads. With no `backend`, the best one that can
    run the grammar is taken, and another takes over if it gives up on a text. `leading_space` lets the first token
    begin with a space that is not part of the text, which is how SentencePiece models start a word.
    """

    grammar: Grammar
    vocab: Vocabulary
    backend: str
    leading_space: bool
    _compiled: CompiledGrammar = field(compare=False, repr=False)

    def __init__(self, grammar: Grammar, vocab: Any, backend: str | None = None, leading_space: bool = False) -> None:
        if not isinstance(grammar, Grammar):
            raise GrammarError(f"expected a Grammar such as Grammar.regex(...), not a {type(grammar).__name__}")
        if not isinstance(backend, str | None):
            raise UsageError(f"backend must be a name or None, not {backend!r}")
        vocab = load_vocabulary(vocab)
        compiled = compile_once(Source(grammar.kind, grammar.source, grammar.max_whitespace), vocab, backend or None)
        set_field = partial(object.__setattr__, self)  # as a frozen dataclass must
        set_field("grammar", grammar)
        set_field("vocab", vocab)
        set_field("backend", compiled.backends[0])
        set_field("leading_space", leading_space)
        set_field("_compiled", compiled)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.grammar, self.vocab, self._compiled.named_backend, self.leading_space)

    def matcher(
        self, stop_ids: TokenIds = (), start_after: int | str | None = None, prompt: Sequence[int] = ()
    ) -> Matcher:
        """A matcher for one sequence.

        `stop_ids` are more EOS tokens, for this matcher alone. With `start_after`, a token ID or a text such
        as `</think>`, generation is free until that marker, unless the token IDs in `prompt` end with it.
        """
        vocab = self._compiled.vocab
        stop_ids = as_ids(stop_ids, "stop_ids")
        if stray := [token_id for token_id in stop_ids if not 0 <= token_id < vocab.size]:
            raise VocabularyError(f"stop_ids {stray} are out of range for {vocab.size} logits")
        gate: Gate | None = leading_space_gate(vocab) if self.leading_space else None
        if start_after is not None and not (marker := marker_gate(vocab, start_after)).ends(prompt):
            gate = marker
        return Matcher(self._compiled, self.grammar.parse, stop_ids, gate)
