"""Apply masks to tensors that NumPy cannot reach, such as those on a GPU."""

from collections.abc import Sequence

import torch

from vocabridge.masks import Mask
from vocabridge.vocab.cache import Cache

_RESIDENT = Cache()
_resident: dict[tuple[Mask | None, int, torch.device], torch.Tensor] = _RESIDENT.table()


def mask_on_device(logits: torch.Tensor, masks: Sequence[Mask | None]) -> None:
    """Apply one mask or None to each row. Only the upload of a new mask waits for the device."""
    width = logits.shape[-1]
    bit_values = 1 << torch.arange(8, dtype=torch.uint8, device=logits.device)
    banned = (_upload(masks, -(-width // 8), logits.device).unsqueeze(-1) & bit_values) == 0
    logits.masked_fill_(banned.flatten(1)[:, :width].reshape(logits.shape), -torch.inf)


def empty_rows(logits: torch.Tensor) -> list[int]:
    """The rows that hold only -inf. This waits for the device."""
    return logits.amax(-1).isneginf().flatten().nonzero().flatten().tolist()


def _upload(masks: Sequence[Mask | None], length: int, device: torch.device) -> torch.Tensor:
    """The masks as rows of bytes on the device. Those not there yet travel together, still packed."""
    rows = {mask: row for mask in masks if (row := _resident.get((mask, length, device))) is not None}
    if new := [mask for mask in dict.fromkeys(masks) if mask not in rows]:
        fitted = [b"\xff" * length if mask is None else mask.to_bytes()[:length].ljust(length, b"\0") for mask in new]
        sent = torch.frombuffer(bytearray().join(fitted), dtype=torch.uint8).to(device).view(len(new), -1)
        for mask, row in zip(new, sent, strict=True):
            rows[mask] = _resident[mask, length, device] = row
        _RESIDENT.charge(len(new) * length)
    return torch.stack([rows[mask] for mask in masks])
