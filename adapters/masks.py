"""Packed token masks, and applying them to logits.

Inside the library a mask is `bytes`, which can be shared between sequences and used as a cache key.
"""

import sys
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vocabridge.errors import UsageError

_BFLOAT16_MINUS_INF = np.uint16(0xFF80)  # NumPy has no bfloat16, so those logits are handled as raw bits
_INDEX_SHARE = 10  # indexing beats a pass over the row while it touches under one logit in this many
_CACHED_MASKS = 512
_HEAD_BYTES = 512
_by_head: dict[bytes, bytes] = {}


def pack(allowed: NDArray[np.bool_]) -> bytes:
    packed = np.packbits(allowed, bitorder="little").tobytes()
    return packed + bytes(-len(packed) % 4)


def allowed_ids(mask: bytes | NDArray[Any]) -> NDArray[np.intp]:
    """The IDs that a packed mask allows, in ascending order."""
    packed = np.frombuffer(mask, np.uint8)
    occupied = (packed != 0).nonzero()[0]
    bits = np.unpackbits(packed[occupied], bitorder="little").view(bool).nonzero()[0]
    ids: NDArray[np.intp] = occupied[bits >> 3] * 8 + (bits & 7)
    return ids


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
    if len(_by_head) >= _CACHED_MASKS:
        _by_head.clear()
    _by_head[head] = mask
    return mask


@lru_cache(maxsize=_CACHED_MASKS)
def combined(mask: bytes, within: bytes, plus: bytes) -> bytes:
    """`mask & within | plus`, cut to the length of the other two."""
    words, within_words, plus_words = (np.frombuffer(each, np.int32, len(within) // 4) for each in (mask, within, plus))
    return (words & within_words | plus_words).tobytes()


def as_array(mask: bytes) -> NDArray[np.int32]:
    return np.frombuffer(bytearray(mask), np.int32)


def apply_mask(logits: Any, mask: Any) -> None:
    """Set the logits of tokens that the mask does not allow to -inf, in place.

    `logits` is a NumPy array or torch tensor of floats on any device, with tokens on its last axis. `mask`
    is one packed int32 mask for all rows, or one for each row. Logits past the end of the mask become -inf.
    """
    try:
        words = np.asarray(mask.cpu() if hasattr(mask, "cpu") else mask)
    except ValueError as error:
        raise UsageError(f"the masks of a batch must have one length: {error}") from error
    if words.dtype.kind not in "iu" or words.itemsize != 4 or words.ndim not in (1, 2):
        raise UsageError(f"expected packed int32 masks from Matcher.mask(), not {words.dtype} {words.shape}")
    masks = [interned(words.tobytes())] if words.size == words.shape[-1] else [interned(row.tobytes()) for row in words]
    mask_rows(logits, masks, find_empty=False)


def mask_rows(logits: Any, masks: Sequence[bytes | None], find_empty: bool) -> list[int]:
    """Apply one mask to all rows, or one mask or None to each. If asked, find the rows left with only -inf."""
    torch = sys.modules.get("torch")
    if torch and isinstance(logits, torch.Tensor) and logits.is_floating_point():
        logits = logits.detach() if logits.requires_grad else logits
        if not logits.is_cpu:
            from vocabridge.device_masks import empty_rows, mask_on_device

            mask_on_device(logits, _one_per_row(masks, logits.shape[:-1].numel()))
            return empty_rows(logits) if find_empty else []
        array = (logits.view(torch.uint16) if logits.dtype is torch.bfloat16 else logits).numpy()
    elif isinstance(logits, np.ndarray) and logits.dtype.kind == "f" and logits.flags.writeable:
        array = logits
    else:
        kind = f"{type(logits).__name__} of {getattr(logits, 'dtype', 'unknown type')}"
        raise UsageError(f"logits must be a writable NumPy array or torch tensor of floats, not a {kind}")

    rows = _rows(array)
    minus_inf = _BFLOAT16_MINUS_INF if array.dtype.kind == "u" else -np.inf
    emptied = []
    for index, mask in enumerate(_one_per_row(masks, len(rows))):
        if mask is None:
            continue
        row = rows[index]
        plan = _plan(mask, len(row))
        plan.apply(row, minus_inf)
        if find_empty and row[plan.witness] == minus_inf and (row == minus_inf).all():
            emptied.append(index)
    return emptied


def _rows(array: NDArray[Any]) -> Any:
    """Views of each row; reshaping could copy a strided array."""
    if array.ndim == 0:
        raise UsageError("logits must have an axis of tokens, not be a single number")
    if array.ndim <= 2:
        return [array] if array.ndim == 1 else array
    return [row for part in array for row in _rows(part)]


def _one_per_row(masks: Sequence[bytes | None], rows: int) -> Sequence[bytes | None]:
    if len(masks) == rows:
        return masks
    if len(masks) == 1:
        return [masks[0]] * rows
    raise UsageError(f"got {len(masks)} masks for {rows} rows of logits; pass one mask, or one for each row")


class _Plan:
    """The quickest way to apply one mask. Most masks allow very few tokens or nearly all, and they recur."""

    __slots__ = ("allowed", "banned", "packed", "witness")

    def __init__(self, mask: bytes, width: int) -> None:
        length = -(-width // 8)
        fitted = bytearray(mask[:length]).ljust(length + -length % 8, b"\0")
        fitted[length - 1] &= 0xFF >> (-width % 8)
        self.packed = np.frombuffer(fitted, np.uint8)
        self.allowed = self.banned = None
        count = int(np.bitwise_count(self.packed.view(np.uint64)).sum(dtype=np.uint32))
        if count * _INDEX_SHARE < width:
            self.allowed = allowed_ids(self.packed)
        elif (width - count) * _INDEX_SHARE < width:
            self.banned = allowed_ids(~self.packed)[: width - count]
        # An allowed token: while its logit is finite, the row need not be searched for one.
        byte = int(self.packed.argmax())
        self.witness = byte * 8 + max(fitted[byte].bit_length() - 1, 0)

    def apply(self, row: NDArray[Any], minus_inf: Any) -> None:
        if self.allowed is not None:
            kept = row[self.allowed]
            row.fill(minus_inf)
            row[self.allowed] = kept
        elif self.banned is not None:
            row[self.banned] = minus_inf
        else:
            bits = row.view(f"u{row.itemsize}")
            minus_inf_bits = np.array(minus_inf, row.dtype).view(bits.dtype)
            # Zeroing between two XORs selects without branching, and is right for NaN and +inf as well.
            bits ^= minus_inf_bits
            bits &= _lanes(row.itemsize).take(self.packed, axis=0).ravel()[: len(row)]
            bits ^= minus_inf_bits


_plan = lru_cache(maxsize=_CACHED_MASKS)(_Plan)


@cache
def _lanes(itemsize: int) -> NDArray[Any]:
    """For each byte of a mask, eight integers with all bits set or none."""
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
    return -bits.astype(f"u{itemsize}")
