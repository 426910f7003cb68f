"""Apply packed masks to logits."""

import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vocabridge.errors import UsageError
from vocabridge.masks import Bitmap, Bitmaps, Mask, allowed_ids

_MINUS_INF = -np.inf
_BFLOAT16_MINUS_INF = 0xFF80  # NumPy has no bfloat16, so those logits are handled as raw bits
_INDEX_SHARE = 10  # indexing beats a pass over the row while it touches under one logit in this many
_USERS_MASKS = Bitmaps()  # an array does not say which vocabulary it is for
_BLANKS = np.full(4096, -np.inf, np.float32)


def apply_mask(logits: Any, mask: Any) -> None:
    """Set the logits of tokens that the mask does not allow to -inf, in place.

    `logits` is a NumPy array or torch tensor of floats on any device, with tokens on its last axis. `mask`
    is one packed int32 mask for all rows, or one for each row. Logits past the end of the mask become -inf.
    """
    if type(mask) is not np.ndarray:
        try:
            mask = np.asarray(mask.cpu() if hasattr(mask, "cpu") else mask)
        except ValueError as error:
            raise UsageError(f"the masks of a batch must have one length: {error}") from error
    if mask.dtype.kind not in "iu" or mask.itemsize != 4 or mask.ndim not in (1, 2):
        raise UsageError(f"expected packed int32 masks from Matcher.mask(), not {mask.dtype} {mask.shape}")
    rows = [mask] if mask.ndim == 1 or len(mask) == 1 else mask
    mask_rows(logits, [Mask(_USERS_MASKS.of(row.tobytes())) for row in rows], find_empty=False)


def mask_rows(logits: Any, masks: Sequence[Mask | None], find_empty: bool) -> list[int]:
    """Apply one mask to all rows, or one mask or None to each. If asked, find the rows left with only -inf."""
    minus_inf = _MINUS_INF
    if isinstance(logits, np.ndarray) and logits.dtype.kind == "f" and logits.flags.writeable:
        array = logits
    elif (torch := sys.modules.get("torch")) and isinstance(logits, torch.Tensor) and logits.dtype.is_floating_point:
        logits = logits.detach() if logits.requires_grad else logits
        if not logits.is_cpu:
            from vocabridge.decoding.device_masks import empty_rows, mask_on_device

            mask_on_device(logits, _one_per_row(masks, logits.shape[:-1].numel()))
            return empty_rows(logits) if find_empty else []
        if logits.dtype is torch.bfloat16:
            logits, minus_inf = logits.view(torch.uint16), _BFLOAT16_MINUS_INF
        array = logits.numpy()
    else:
        kind = f"{type(logits).__name__} of {getattr(logits, 'dtype', 'unknown type')}"
        raise UsageError(f"logits must be a writable NumPy array or torch tensor of floats, not a {kind}")

    rows = array if array.ndim == 2 else _rows(array)
    emptied = []
    for index, mask in enumerate(masks if len(masks) == len(rows) else _one_per_row(masks, len(rows))):
        if mask is None:
            continue
        row = rows[index]
        bitmap, more = mask
        allowed, banned, witness = bitmap.form(_plan, len(row))
        kept_more = [(token_id, row.item(token_id)) for token_id in more if token_id < len(row)] if more else ()
        if allowed is not None:
            kept = row[allowed]
            _blank(row, minus_inf)
            row[allowed] = kept
        elif banned is not None:
            row[banned] = minus_inf
        else:
            _select(row, bitmap, minus_inf)
        for witness, logit in kept_more:
            row[witness] = logit
        if find_empty and row.item(witness) == minus_inf and (row == minus_inf).all():
            emptied.append(index)
    return emptied


def _rows(array: NDArray[Any]) -> list[NDArray[Any]]:
    """Views of each row; reshaping could copy a strided array."""
    if array.ndim == 0:
        raise UsageError("logits must have an axis of tokens, not be a single number")
    return [array] if array.ndim == 1 else [row for index in range(len(array)) for row in _rows(array[index])]


def _one_per_row(masks: Sequence[Mask | None], rows: int) -> Sequence[Mask | None]:
    if len(masks) == rows:
        return masks
    if len(masks) == 1:
        return [masks[0]] * rows
    raise UsageError(f"got {len(masks)} masks for {rows} rows of logits; pass one mask, or one for each row")


def _plan(mask: bytes, width: int) -> tuple[Any, Any, int]:
    """The allowed IDs or the banned ones if they are few, as in most masks, and a witness.

    The witness is an allowed token: while its logit is finite, the row need not be searched for one.
    """
    packed = _fitted(mask, width)
    if (allowed := _few_ids(packed)) is not None:
        return allowed, None, allowed.item(0) if len(allowed) else 0
    if (banned := _few_ids(~packed)) is not None:
        banned = banned[: len(banned) - -width % 8]
    byte = int(packed.argmax())
    return None, banned, byte * 8 + packed.item(byte).bit_length() - 1


def _fitted(mask: bytes, width: int) -> NDArray[np.uint8]:
    if not width:
        raise UsageError("the last axis of the logits is empty; it must hold the tokens")
    length = -(-width // 8)
    if width % 8 or len(mask) != length:
        mask = mask[:length].ljust(length, b"\0")
        mask = mask[:-1] + bytes([mask[-1] & 0xFF >> -width % 8])
    return np.frombuffer(mask, np.uint8)


def _few_ids(packed: NDArray[np.uint8]) -> NDArray[np.intp] | None:
    if np.count_nonzero(packed) * 3 > len(packed):  # far quicker than counting bits
        return None
    ids = allowed_ids(packed)
    return ids if len(ids) * _INDEX_SHARE < len(packed) * 8 else None


def _blank(row: NDArray[Any], minus_inf: float) -> None:
    run = len(_BLANKS)
    if row.itemsize == 4 and len(row) >= run:  # NumPy copies a short run twice as fast as it fills 32-bit floats
        row[:run] = _BLANKS
        row[len(row) % run :].reshape(-1, run)[:] = _BLANKS
    else:
        row.fill(minus_inf)


def _select(row: NDArray[Any], bitmap: Bitmap, minus_inf: float) -> None:
    """Both ways select without branching, and are right for NaN and +inf as well."""
    if row.itemsize > 2:
        np.fmin(row, bitmap.form(_spread, len(row), row.dtype), out=row)  # fmin passes over a NaN
        return
    bits = row.view(np.uint16)  # arithmetic on 16-bit floats is slow
    minus_inf_bits = np.array(minus_inf, row.dtype).view(np.uint16)
    bits ^= minus_inf_bits
    bits &= bitmap.form(_spread, len(row), bits.dtype)
    bits ^= minus_inf_bits


def _spread(mask: bytes, width: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    by_byte: NDArray[Any] = _lanes(dtype).take(_fitted(mask, width), axis=0)
    return by_byte.ravel()[:width]


@cache
def _lanes(dtype: np.dtype[Any]) -> NDArray[Any]:
    """Eight numbers for each byte of a mask: NaN or -inf, or as integers all bits or none."""
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
    return np.array([-np.inf, np.nan] if dtype.kind == "f" else [0, 0xFFFF], dtype)[bits]
