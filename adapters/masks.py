"""Token masks. Users get them packed into an array; inside the library they are shared, and never change."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vocabridge.vocab.cache import Cache
from vocabridge.vocab.vocabulary import Vocabulary

_INT32 = np.dtype(np.int32)
_HEAD_BYTES = 512
_FORM_BYTES = 500


def pack(allowed: NDArray[np.bool_]) -> bytes:
    """Bit `i & 7` of byte `i >> 3` for token `i`, padded to whole 32-bit words."""
    packed = np.packbits(allowed, bitorder="little").tobytes()
    return packed + bytes(-len(packed) % 4)


def allowed_ids(mask: bytes | NDArray[Any]) -> NDArray[np.intp]:
    """The IDs that a packed mask allows, in ascending order."""
    packed = np.frombuffer(mask, np.uint8)
    occupied = packed.astype(bool).nonzero()[0]
    bits = np.unpackbits(packed.take(occupied), bitorder="little").view(bool).nonzero()[0]
    ids: NDArray[np.intp] = occupied.take(bits >> 3) << 3 | bits & 7
    return ids


def with_tokens(packed: bytes, ids: Iterable[int], allowed: bool = True) -> bytes:
    edited = bytearray(packed)
    for token_id in ids:
        bit = 1 << (token_id & 7)
        edited[token_id >> 3] = edited[token_id >> 3] & ~bit | (bit if allowed else 0)
    return bytes(edited)


class Bitmap:
    """Packed bits, and the other forms of them that have been needed, such as a list of IDs or a tensor."""

    __slots__ = ("_cache", "_forms", "is_empty", "packed", "words")

    def __init__(self, packed: bytes, cache: Cache) -> None:
        self.packed = packed
        self.words = np.frombuffer(packed, _INT32)
        self.is_empty = packed == bytes(len(packed))
        self._cache = cache
        self._forms: dict[Hashable, Any] = {}
        cache.charge(len(packed) + _FORM_BYTES)

    def form[T](self, build: Callable[..., T], *arguments: Hashable) -> T:
        """`build(packed, *arguments)`, which is called once. Arrays in its result count towards the limit."""
        found: T | None = self._forms.get((build, arguments))
        if found is None:
            found = self._forms[build, arguments] = build(self.packed, *arguments)
            parts = found if isinstance(found, tuple) else [found]
            self._cache.charge(_FORM_BYTES + sum(getattr(part, "nbytes", 0) for part in parts))
        return found


class Mask(NamedTuple):
    """The tokens in a bitmap, and a few more.

    Masks that differ only in the tokens for some key or constant thus share a bitmap, and all its forms.
    """

    bitmap: Bitmap
    more: tuple[int, ...] = ()

    def allows(self, token_id: int) -> bool:
        return self.bitmap.packed[token_id >> 3] >> (token_id & 7) & 1 == 1 or token_id in self.more

    def to_bytes(self) -> bytes:
        return self.to_array().tobytes() if self.more else self.bitmap.packed

    def to_array(self) -> NDArray[np.int32]:
        if not self.more:
            return self.bitmap.words.copy()
        packed = bytearray(self.bitmap.packed)
        self._add_more(packed)
        return np.ndarray(len(packed) // 4, _INT32, packed)

    def copy_to(self, words: NDArray[np.int32]) -> None:
        """Fill an engine's own row of words."""
        words[:] = self.bitmap.words
        if self.more:
            self._add_more(words.data.cast("B"))

    def _add_more(self, packed: bytearray | memoryview) -> None:
        for token_id in self.more:
            packed[token_id >> 3] |= 1 << (token_id & 7)


class Bitmaps:
    """Gives equal bits the same bitmap."""

    def __init__(self) -> None:
        self.cache = Cache()
        self._by_head: dict[bytes, Bitmap] = self.cache.table()
        self._by_bits: dict[bytes, Bitmap] = self.cache.table()

    def of(self, packed: bytes) -> Bitmap:
        # Hashing all the bits is slow. The first IDs hold the commonest tokens, so they tell most masks apart.
        found = self._by_head.get(head := packed[:_HEAD_BYTES])
        if found is None or found.packed != packed:
            if found is not None:
                self._by_bits[found.packed] = found
                found = self._by_bits.get(packed)
            found = self._by_head[head] = found or Bitmap(packed, self.cache)
        return found


class Masks(Bitmaps):
    """The masks of one vocabulary. Get it as `vocab.owned(Masks)`."""

    def __init__(self, vocab: Vocabulary) -> None:
        super().__init__()
        self._edited: dict[Hashable, Bitmap] = self.cache.table()
        self.text, self.used = pack(vocab.is_text), pack(vocab.is_used)
        self.nothing = bytes(len(self.text))
        self.eos = with_tokens(self.nothing, vocab.eos_ids)

    def mask(self, packed: bytes) -> Mask:
        return Mask(self.of(packed))

    def only(self, ids: Iterable[int]) -> Mask:
        return self.mask(with_tokens(self.nothing, ids))

    def edited(self, mask: Mask, ids: tuple[int, ...], allowed: bool) -> Mask:
        """The mask with these tokens allowed, or banned."""
        bitmap = self._edited.get((mask.bitmap, ids, allowed))
        if bitmap is None:
            bitmap = self._edited[mask.bitmap, ids, allowed] = self.of(with_tokens(mask.bitmap.packed, ids, allowed))
            self.cache.charge(_FORM_BYTES + 8 * len(ids))
        return Mask(bitmap, mask.more and tuple([token_id for token_id in mask.more if token_id not in ids]))


def both(first: bytes, second: bytes) -> bytes:
    return (np.frombuffer(first, _INT32) & np.frombuffer(second, _INT32)).tobytes()


def either(first: bytes, second: bytes) -> bytes:
    return (np.frombuffer(first, _INT32) | np.frombuffer(second, _INT32)).tobytes()


def without(first: bytes, second: bytes) -> bytes:
    return (np.frombuffer(first, _INT32) & ~np.frombuffer(second, _INT32)).tobytes()
