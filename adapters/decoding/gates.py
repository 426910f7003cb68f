"""What may come before the grammar starts: free text up to a marker, and whitespace that is not part of the text.

A gate is shared by all grammars on a vocabulary. Each matcher keeps its own state at it. With the marker
`</think>`, the tokens `Hm` `</` `think>` `\\n` `\\n{` lead through the tails `` and `</`, then two states of padding,
and the grammar gets `{`.
"""

from collections.abc import Hashable
from functools import cached_property
from typing import NamedTuple

from vocabridge.decoding.compiled import CompiledGrammar
from vocabridge.decoding.cursor import Cursor
from vocabridge.decoding.markers import WHITESPACE, Markers, without_padding
from vocabridge.decoding.remainders import Remainders
from vocabridge.errors import BackendError
from vocabridge.masks import Mask, either, pack, with_tokens
from vocabridge.vocab.cache import Cache
from vocabridge.vocab.vocabulary import Vocabulary

MAX_PADDING_TOKENS = 8  # after a marker

_BYTES_PER_TEXT = 150


class Padding(NamedTuple):
    """`owed` is skipped as far as the text goes on with it. After that, any of the `skippable` bytes are."""

    owed: bytes
    skippable: bytes = b""
    tokens_left: int = 1


OPENING_SPACE = Padding(b" ")

GateState = Padding | bytes  # before a marker, the *tail*: the end of the text so far that could begin one


class Gate:
    def __init__(self, vocab: Vocabulary, markers: Markers) -> None:
        self._vocab, self.markers = vocab, markers

    def step(self, compiled: CompiledGrammar, state: GateState, token_id: int) -> GateState | list[int]:
        """The next state or, if an allowed token opens the gate, the tokens that the grammar sees of it."""
        token = self._vocab.tokens[token_id]
        if isinstance(state, bytes):
            owed, rest = self.markers.find(state, token)
            if owed is None:
                return rest
            state = padding_after_marker(compiled, owed)
        elif self._vocab.is_text[token_id] and token[0] in state.owed[:1] + state.skippable:
            rest, state = token, state._replace(tokens_left=state.tokens_left - 1)
        else:
            return [token_id]
        owed, rest = without_padding(state.owed, state.skippable, rest)
        if not rest and state.tokens_left and (owed or state.skippable):
            return state._replace(owed=owed)
        return self._vocab.spell(rest) or []

    def mask(self, compiled: CompiledGrammar, state: GateState) -> Mask:
        key: Hashable = (self, state) if isinstance(state, bytes) else state[:2]
        mask = compiled.gate_masks.get(key)
        if mask is None:
            taken, remainders = self.taken(compiled, state)
            possible = taken if isinstance(state, bytes) else either(Cursor(compiled).mask().to_bytes(), taken)
            mask = compiled.gate_masks[key] = compiled.masks.mask(remainders.keep_fitting(possible, compiled))
        return mask

    def taken(self, compiled: CompiledGrammar, state: GateState) -> tuple[bytes, Remainders]:
        """The tokens that the gate takes all or some of, and what it leaves of them."""
        return self._before(compiled, state) if isinstance(state, bytes) else self._in_padding(compiled, state)

    def way_through(self, state: GateState, text: bytes) -> list[int]:
        """The fewest tokens after which the grammar can begin with this text."""
        vocab = self._vocab
        if isinstance(state, Padding):
            is_swallowed = state.owed and text.startswith(state.owed[:1])
            return (vocab.spell(state.owed) or []) if is_swallowed else []
        rests = [marker.removeprefix(state) for marker, _ in self.markers.texts]
        whole = [[i] for text in (*self.markers.tokens, *rests) for i in vocab.ids_for(text) if i not in vocab.eos_ids]
        ways = whole + list(filter(None, map(vocab.spell, rests)))
        if not ways:
            raise BackendError("the vocabulary cannot spell any marker of start_after")
        return min(ways, key=len)

    def _before(self, compiled: CompiledGrammar, tail: bytes) -> tuple[bytes, Remainders]:
        skippable = never_first(compiled)

        def build() -> Remainders:
            found = ((i, *self.markers.find(tail, token)) for i, token in self._may_overshoot)
            rests = {i: without_padding(owed, skippable, rest)[1] for i, owed, rest in found if owed is not None}
            return Remainders(self._vocab, rests)

        size = _BYTES_PER_TEXT * len(self._may_overshoot) + self._vocab.size // 4
        return self._free, self._vocab.owned(_kept).get((self, tail, skippable), build, size)

    def _in_padding(self, compiled: CompiledGrammar, state: Padding) -> tuple[bytes, Remainders]:
        owed, skippable, _ = state
        vocab, firsts = self._vocab, owed[:1] + skippable

        def build() -> tuple[bytes, Remainders]:
            tokens = enumerate(zip(vocab.tokens, vocab.is_text.tolist(), strict=False))
            padded = [(i, token) for i, (token, is_text) in tokens if is_text and token[0] in firsts]
            rests = {i: without_padding(owed, skippable, token)[1] for i, token in padded}
            return with_tokens(compiled.masks.nothing, rests), Remainders(vocab, rests)

        return vocab.owned(_kept).get((owed, skippable), build, _BYTES_PER_TEXT // 2 * len(vocab))

    @cached_property
    def _free(self) -> bytes:
        return with_tokens(pack(self._vocab.is_used), self._vocab.eos_ids, allowed=False)

    @cached_property
    def _may_overshoot(self) -> list[tuple[int, bytes]]:
        tokens = list(enumerate(self._vocab.tokens[: self._vocab.size]))
        return [(i, token) for last in self.markers.last_bytes for i, token in tokens if last in token[:-1]]


def gate_for(vocab: Vocabulary, markers: Markers) -> Gate:
    return vocab.owned(_kept).get(markers, lambda: Gate(vocab, markers), len(vocab) * len(markers.texts))


def padding_after_marker(compiled: CompiledGrammar, owed: bytes) -> Padding:
    skippable = never_first(compiled)
    return Padding(owed if owed.strip(skippable) else b"", skippable, MAX_PADDING_TOKENS)


def never_first(compiled: CompiledGrammar) -> bytes:
    """The whitespace that no text of the grammar begins with. Only that can be skipped without changing a text."""
    if compiled.never_first is None:
        try:
            start = Cursor(compiled).mask()
        except BackendError:
            return b""  # the matcher meets the same error, and reports it
        by_byte = compiled.vocab.owned(_shortest_tokens).items()
        compiled.never_first = bytes([byte for byte, ids in by_byte if not any(map(start.allows, ids))])
    return compiled.never_first


def _shortest_tokens(vocab: Vocabulary) -> dict[int, list[int]]:
    """For each whitespace byte, its own token, or else all that begin with it."""
    tokens = enumerate(zip(vocab.tokens, vocab.is_text.tolist(), strict=False))
    padded = [(i, token) for i, (token, is_text) in tokens if is_text and token[0] in WHITESPACE]
    own = {token[0]: [i] for i, token in padded if len(token) == 1}
    return {byte: own.get(byte) or [i for i, token in padded if token[0] == byte] for byte in WHITESPACE}


def _kept(vocab: Vocabulary) -> Cache:
    return Cache(is_costly=True)
