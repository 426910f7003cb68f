"""A grammar compiled for a vocabulary."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from vocabridge.decoding.compiled import Backends, CompiledGrammar, compile_once
from vocabridge.decoding.gates import OPENING_SPACE, GateState, gate_for, never_first, padding_after_marker
from vocabridge.decoding.markers import Markers, StartAfter
from vocabridge.errors import GrammarError, UsageError, VocabularyError
from vocabridge.grammar import Grammar
from vocabridge.loaders import load_vocabulary
from vocabridge.matcher import Matcher
from vocabridge.readers.source import Source
from vocabridge.vocab.vocabulary import TokenIds, Vocabulary, as_ids


@dataclass(frozen=True, init=False)
class Constraint[T = Any]:
    """Compiles a grammar, or finds it in the cache. Immutable, picklable and safe to share between threads.

    `vocab` is a `Vocabulary`, or anything that `load_vocabulary` reads. With no `backend`, the best one that can
    run the grammar is taken, and another takes over if it gives up on a text. `leading_space` lets the first token
    begin with a space that is not part of the text, which is how SentencePiece models start a word. By default it
    may wherever the tokenizer's own decoding drops that space, unless the grammar can begin with one.
    """

    grammar: Grammar[T]
    vocab: Vocabulary
    backend: str
    leading_space: bool | None
    _compiled: CompiledGrammar = field(compare=False, repr=False)

    def __init__(
        self, grammar: Grammar[T], vocab: Any, backend: Backends = None, leading_space: bool | None = None
    ) -> None:
        if not isinstance(grammar, Grammar):
            raise GrammarError(f"expected a Grammar such as Grammar.regex(...), not a {type(grammar).__name__}")
        is_tuple_of_names = isinstance(backend, tuple) and all(isinstance(name, str) for name in backend)
        if not (isinstance(backend, str | None) or is_tuple_of_names):
            raise UsageError(f"backend must be a name, a tuple of names or None, not {backend!r}")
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
        self,
        stop_ids: TokenIds = (),
        start_after: StartAfter = None,
        prompt: Sequence[int] = (),
        finish_within: int | None = None,
    ) -> Matcher[T]:
        """A matcher for one sequence.

        `stop_ids` are more EOS tokens, for this matcher alone. With `start_after`, a token ID, a text such as
        `</think>` or a list of them, generation is free until a marker, unless the token IDs in `prompt` end with it.
        With `finish_within`, the text is complete within so many tokens, EOS included.
        """
        vocab = self._compiled.vocab
        stop_ids = as_ids(stop_ids, "stop_ids")
        if stray := [token_id for token_id in stop_ids if not 0 <= token_id < vocab.size]:
            raise VocabularyError(f"stop_ids {stray} are out of range for {vocab.size} logits")
        markers = Markers() if start_after is None else Markers.read(start_after, vocab)
        at_gate = self._start_at_gate(markers, prompt)
        gate = None if at_gate is None else (gate_for(vocab, markers), at_gate)
        return Matcher(self._compiled, self.grammar.parse, stop_ids, gate, prompt, finish_within)

    def _start_at_gate(self, markers: Markers, prompt: Sequence[int]) -> GateState | None:
        has_markers = bool(markers.texts or markers.tokens)
        if has_markers and not markers.ends(prompt, self.vocab):
            return b""
        if self.leading_space:
            return OPENING_SPACE
        if has_markers:
            return padding_after_marker(self._compiled, b"")
        is_dropped = self.leading_space is None and self.vocab.drops_leading_space
        return OPENING_SPACE if is_dropped and b" " in never_first(self._compiled) else None
