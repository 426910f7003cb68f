"""What may come before the grammar starts: free text up to a marker, or one leading space.

A gate is shared by all grammars on a vocabulary. Its state, which each matcher keeps, is a *tail*: the end of the
text so far that could be the beginning of the marker.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from vocabridge.decoding.compiled import CompiledGrammar
from vocabridge.decoding.cursor import Cursor
from vocabridge.decoding.remainders import Remainders
from vocabridge.errors import UsageError
from vocabridge.masks import Mask, either, pack, with_tokens
from vocabridge.vocab.cache import Cache
from vocabridge.vocab.vocabulary import Vocabulary, as_ids

MAX_MARKER_BYTES = 256

_GATE_BYTES_PER_TOKEN = 100  # at most, when half of all tokens can run past it


class Gate(ABC):
    is_optional = False  # whether the text may end before the gate has opened

    def __init__(self, vocab: Vocabulary) -> None:
        self._vocab = vocab

    def mask(self, compiled: CompiledGrammar, tail: bytes) -> Mask:
        mask = compiled.gate_masks.get((self, tail))
        if mask is None:
            mask = compiled.gate_masks[self, tail] = compiled.masks.mask(self._compute_mask(compiled, tail))
        return mask

    @abstractmethod
    def step(self, tail: bytes, token_id: int) -> bytes | list[int]:
        """The next tail or, if an allowed token opens the gate, the tokens that the grammar sees of it."""

    @abstractmethod
    def _compute_mask(self, compiled: CompiledGrammar, tail: bytes) -> bytes: ...


class LeadingSpace(Gate):
    """Drops a space at the start of the first token, as SentencePiece decoders do."""

    is_optional = True

    def __init__(self, vocab: Vocabulary) -> None:
        super().__init__(vocab)
        tokens = zip(vocab.tokens, vocab.is_text.tolist(), strict=False)
        spaced = {i: token[1:] for i, (token, is_text) in enumerate(tokens) if is_text and token[0] == 0x20}
        self._spaced = with_tokens(bytes(len(pack(vocab.is_text))), spaced)
        self._remainders = Remainders(vocab, spaced)

    def step(self, tail: bytes, token_id: int) -> list[int]:
        token = self._vocab.tokens[token_id]
        return (self._vocab.spell(token[1:]) or []) if token.startswith(b" ") else [token_id]

    def _compute_mask(self, compiled: CompiledGrammar, tail: bytes) -> bytes:
        start = Cursor(compiled).mask().to_bytes()
        return self._remainders.keep_fitting(either(start, self._spaced), compiled)


class Marker(Gate):
    """Any token but an EOS may come until the marker has."""

    def __init__(self, vocab: Vocabulary, text: bytes) -> None:
        super().__init__(vocab)
        self._text = text
        self._free = with_tokens(pack(vocab.is_used), vocab.eos_ids, allowed=False)

    def ends(self, prompt: Sequence[int]) -> bool:
        """Whether a prompt ends with the marker, apart from whitespace."""
        recent = prompt[-2 * MAX_MARKER_BYTES :]
        text = b"".join(self._vocab.tokens[i] for i in recent if 0 <= i < len(self._vocab))
        return bool(self._text.strip()) and text.rstrip().endswith(self._text.strip())


class TokenMarker(Marker):
    def __init__(self, vocab: Vocabulary, token_id: int) -> None:
        if not 0 <= token_id < vocab.size or not vocab.is_used[token_id] or token_id in vocab.eos_ids:
            raise UsageError(f"start_after={token_id} is an EOS, unused or out of range, so it could never come")
        super().__init__(vocab, vocab[token_id])

    def _compute_mask(self, compiled: CompiledGrammar, tail: bytes) -> bytes:
        return self._free

    def step(self, tail: bytes, token_id: int) -> bytes | list[int]:
        return [] if self._vocab.tokens[token_id] == self._text else b""


class TextMarker(Marker):
    def __init__(self, vocab: Vocabulary, text: str) -> None:
        if not 0 < len(text.encode()) <= MAX_MARKER_BYTES:
            raise UsageError(f"start_after must be 1 to {MAX_MARKER_BYTES} bytes long; pass None for no marker")
        super().__init__(vocab, text.encode())
        last_byte = self._text[-1]
        tokens = enumerate(self._vocab.tokens[: self._vocab.size])
        self._may_overshoot = [(i, token) for i, token in tokens if last_byte in token[:-1]]
        self._remainders: dict[bytes, Remainders] = {}

    def _compute_mask(self, compiled: CompiledGrammar, tail: bytes) -> bytes:
        if tail not in self._remainders:
            texts = {i: (tail + token).partition(self._text)[2] for i, token in self._may_overshoot}
            self._remainders[tail] = Remainders(self._vocab, texts)
        return self._remainders[tail].keep_fitting(self._free, compiled)

    def step(self, tail: bytes, token_id: int) -> bytes | list[int]:
        text, found, remainder = (tail + self._vocab.tokens[token_id]).partition(self._text)
        if found:
            return self._vocab.spell(remainder) or []
        start = text.find(self._text[0])
        while start >= 0 and not self._text.startswith(text[start:]):
            start = text.find(self._text[0], start + 1)
        return text[start:] if start >= 0 else b""


def leading_space_gate(vocab: Vocabulary) -> Gate:
    return vocab.owned(LeadingSpace, _GATE_BYTES_PER_TOKEN)


def marker_gate(vocab: Vocabulary, marker: int | str) -> Marker:
    def build() -> Marker:
        return TextMarker(vocab, key) if isinstance(key, str) else TokenMarker(vocab, key)

    key = marker if isinstance(marker, str) else as_ids([marker], "start_after")[0]
    return vocab.owned(_markers).get(key, build, _GATE_BYTES_PER_TOKEN // 10 * len(vocab))


def _markers(vocab: Vocabulary) -> Cache:
    return Cache(is_costly=True)
