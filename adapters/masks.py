"""Packed token masks.

Inside the library a mask is `bytes`, which can be shared between sequences and used as a cache key.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

CACHED_MASKS = 1024
_HEAD_BYTES = 512
_by_head: dict[bytes, bytes] = {}


def pack(allowed: NDArray[np.bool_]) -> bytes:
    packed = np.packbits(allowed, bitorder="little").tobytes()
    return packed + bytes(-len(packed) % 4)


def allowed_ids(mask: bytes | NDArray[Any]) -> NDArray[np.intp]:
    """The IDs that a packed mask allows, in ascending order."""
    packed = np.frombuffer(mask, np.uint8)
    occupied = packed.astype(bool).nonzero()[0]
    bits = np.unpackbits(packed.take(occupied), bitorder="little")
    return _ids_by_byte(len(packed)).take(occupied, axis=0).compress(bits.view(bool))


@lru_cache(maxsize=4)
def _ids_by_byte(length: int) -> NDArray[np.intp]:
    return np.arange(length * 8).reshape(length, 8)


def allows(mask: bytes, token_id: int) -> bool:
    return mask[token_id >> 3] >> (token_id & 7) & 1 == 1


def with_tokens(mask: bytes, ids: Iterable[int], allowed: bool = True) -> bytes:
    edited = bytearray(mask)
    for token_id in ids:
        bit = 1 << (token_id & 7)
        edited[token_id >> 3] = edited[token_id >> 3] & ~bit | (bit if allowed else 0)
    return bytes(edited)


def interned(mask: bytes) -> bytes:
    """An equal mask that has probably been hashed already. Hashing costs a third as much as applying one."""
    # The first IDs hold the single bytes and the commonest tokens, so they tell most masks apart.
    known = _by_head.get(head := mask[:_HEAD_BYTES])
    if known is not None and known == mask:
        return known
    if len(_by_head) >= CACHED_MASKS:
        _by_head.clear()
    _by_head[head] = mask
    return mask


@lru_cache(maxsize=CACHED_MASKS)
def combined(mask: bytes, within: bytes, plus: bytes) -> bytes:
    """`mask & within | plus`. It is mostly the same mask, which then need not be hashed again."""
    words = np.frombuffer(mask, np.int32) & np.frombuffer(within, np.int32) | np.frombuffer(plus, np.int32)
    return mask if (result := words.tobytes()) == mask else result


def as_array(mask: bytes) -> NDArray[np.int32]:
    return np.frombuffer(bytearray(mask), np.int32)
