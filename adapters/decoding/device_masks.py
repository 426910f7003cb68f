"""Apply masks to tensors that NumPy cannot reach, such as those on a GPU."""

import threading
from collections import OrderedDict
from collections.abc import Sequence

import torch

_RESIDENT_MASKS = 1024
_resident: OrderedDict[tuple[bytes, torch.device], torch.Tensor] = OrderedDict()
_lock = threading.Lock()


def mask_on_device(logits: torch.Tensor, masks: Sequence[bytes | None]) -> None:
    """Apply one mask or None to each row, without waiting for the device."""
    width = logits.shape[-1]
    length = -(-width // 8)
    fitted = [b"\xff" * length if mask is None else mask[:length].ljust(length, b"\0") for mask in masks]
    bit_values = 1 << torch.arange(8, dtype=torch.uint8, device=logits.device)
    banned = (_upload(fitted, logits.device).unsqueeze(-1) & bit_values) == 0
    logits.masked_fill_(banned.flatten(1)[:, :width].reshape(logits.shape), -torch.inf)


def empty_rows(logits: torch.Tensor) -> list[int]:
    """The rows that hold only -inf. This waits for the device."""
    return logits.amax(-1).isneginf().flatten().nonzero().flatten().tolist()


def _upload(masks: Sequence[bytes], device: torch.device) -> torch.Tensor:
    """The masks as rows on the device. Those not there yet travel together, still packed."""
    with _lock:
        new = [mask for mask in dict.fromkeys(masks) if (mask, device) not in _resident]
        if new:
            sent = torch.frombuffer(bytearray().join(new), dtype=torch.uint8).to(device).view(len(new), -1)
            # Cloned, so that one long-lived row does not keep its whole batch in memory.
            _resident.update(((mask, device), row.clone()) for mask, row in zip(new, sent, strict=True))
        rows = []
        for mask in masks:
            _resident.move_to_end((mask, device))
            rows.append(_resident[mask, device])
        while len(_resident) > _RESIDENT_MASKS:
            _resident.popitem(last=False)
    return torch.stack(rows)
