"""What may come before the grammar starts: free text up to a marker, or one leading space.

A gate is immutable and shared. Its state, which each matcher keeps, is a *tail*: the end of the text so far
that could be the beginning of the marker.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, lru_cache

from vocabridge.compiled import CompiledGrammar
from vocabridge.cursor import Cursor
from vocabridge.errors import BackendError, UsageError
from vocabridge.masks import allows, pack, with_tokens
from vocabridge.vocab.vocabulary import as_ids

MAX_MARKER_BYTES = 256


class Gate(ABC):
    is_optional = False  # whether the text may end before the gate has opened

    def __init__(self, compiled: CompiledGrammar) -> None:
        self._compiled = compiled
        self._vocab = compiled.vocab

    @abstractmethod
    def mask(self, tail: bytes) -> bytes: ...

    @abstractmethod
    def step(self, tail: bytes, token_id: int) -> bytes | list[int]:
        """The next tail or, if an allowed token opens the gate, the tokens that the grammar sees of it."""

    def _not_fitting(self, remainders: dict[int, bytes]) -> list[int]:
        """The tokens whose part past the gate cannot start the grammar."""
        cursor = Cursor(self._compiled)

        def fits(text: bytes) -> bool:
            cursor.truncate(0)
            if (ids := self._vocab.spell(text)) is None:
                return False
            try:
                for token_id in ids:
                    if not allows(cursor.mask(), token_id):
                        return False
                    cursor.push(token_id)
            except BackendError:
                return False
            return True

        return [token_id for token_id, remainder in remainders.items() if not fits(remainder)]


class LeadingSpace(Gate):
    """Drops a space at the start of the first token, as SentencePiece decoders do."""

    is_optional = True

    def mask(self, tail: bytes) -> bytes:
        return self._first_mask

    def step(self, tail: bytes, token_id: int) -> list[int]:
        token = self._vocab.tokens[token_id]
        return (self._vocab.spell(token[1:]) or []) if token.startswith(b" ") else [token_id]

    @cached_property
    def _first_mask(self) -> bytes:
        tokens = zip(self._vocab.tokens, self._vocab.is_text.tolist(), strict=False)
        spaced = {i: token[1:] for i, (token, is_text) in enumerate(tokens) if is_text and token[0] == 0x20}
        mask = with_tokens(Cursor(self._compiled).mask(), spaced)
        return with_tokens(mask, self._not_fitting(spaced), allowed=False)


class Marker(Gate):
    """Any token but an EOS may come until the marker has."""

    def __init__(self, compiled: CompiledGrammar, text: bytes) -> None:
        super().__init__(compiled)
        self._text = text
        self._free = with_tokens(pack(self._vocab.is_used), self._vocab.eos_ids, allowed=False)

    def ends(self, prompt: Sequence[int]) -> bool:
        """Whether a prompt ends with the marker, apart from whitespace."""
        recent = prompt[-2 * MAX_MARKER_BYTES :]
        text = b"".join(self._vocab.tokens[i] for i in recent if 0 <= i < len(self._vocab))
        return bool(self._text.strip()) and text.rstrip().endswith(self._text.strip())


class TokenMarker(Marker):
    def __init__(self, compiled: CompiledGrammar, token_id: int) -> None:
        vocab = compiled.vocab
        if not 0 <= token_id < vocab.size or not vocab.is_used[token_id] or token_id in vocab.eos_ids:
            raise UsageError(f"start_after={token_id} is an EOS, unused or out of range, so it could never come")
        super().__init__(compiled, vocab[token_id])

    def mask(self, tail: bytes) -> bytes:
        return self._free

    def step(self, tail: bytes, token_id: int) -> bytes | list[int]:
        return [] if self._vocab.tokens[token_id] == self._text else b""


class TextMarker(Marker):
    def __init__(self, compiled: CompiledGrammar, text: str) -> None:
        if not 0 < len(text.encode()) <= MAX_MARKER_BYTES:
            raise UsageError(f"start_after must be 1 to {MAX_MARKER_BYTES} bytes long; pass None for no marker")
        super().__init__(compiled, text.encode())
        last_byte = self._text[-1]
        tokens = enumerate(self._vocab.tokens[: self._vocab.size])
        self._may_overshoot = [(i, token) for i, token in tokens if last_byte in token[:-1]]
        self._masks: dict[bytes, bytes] = {}  # at most one for each prefix of the marker

    def mask(self, tail: bytes) -> bytes:
        if tail not in self._masks:
            remainders = {i: (tail + token).partition(self._text)[2] for i, token in self._may_overshoot}
            self._masks[tail] = with_tokens(self._free, self._not_fitting(remainders), allowed=False)
        return self._masks[tail]

    def step(self, tail: bytes, token_id: int) -> bytes | list[int]:
        text, found, remainder = (tail + self._vocab.tokens[token_id]).partition(self._text)
        if found:
            return self._vocab.spell(remainder) or []
        start = text.find(self._text[0])
        while start >= 0 and not self._text.startswith(text[start:]):
            start = text.find(self._text[0], start + 1)
        return text[start:] if start >= 0 else b""


leading_space_gate = lru_cache(maxsize=32)(LeadingSpace)


def marker_gate(compiled: CompiledGrammar, marker: int | str) -> Marker:
    if isinstance(marker, str):
        return _text_marker(compiled, marker)
    return _token_marker(compiled, *as_ids([marker], "start_after"))


_text_marker = lru_cache(maxsize=32)(TextMarker)
_token_marker = lru_cache(maxsize=32)(TokenMarker)
