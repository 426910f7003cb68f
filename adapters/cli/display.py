"""Show tokens as inert text."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from vocabridge.vocab.vocabulary import Vocabulary

_SHOWN = 8


def printable(text: str) -> str:
    """Escape whatever a terminal could act on: control codes, line breaks and changes of direction."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def as_text(data: bytes) -> dict[str, str]:
    """Bytes for a JSON report. Only `hex` is exact, since a token may end inside a character."""
    return {"text": data.decode(errors="replace"), "hex": data.hex()}


def token_entry(vocab: Vocabulary, token_id: int) -> dict[str, Any]:
    return {"id": token_id, **as_text(vocab[token_id])}


def quoted(entry: dict[str, Any]) -> str:
    data = bytes.fromhex(entry["hex"]).replace(b"\\", b"\\\\").replace(b'"', b'\\"')
    return f'"{printable(data.decode(errors="backslashreplace"))}"'


def labelled(entry: dict[str, Any]) -> str:
    return f"{entry['id']} {quoted(entry)}"


def some(items: Sequence[str]) -> str:
    more = f", and {len(items) - _SHOWN} more" if len(items) > _SHOWN else ""
    return ", ".join(items[:_SHOWN]) + more


def byte_ranges(values: Iterable[int]) -> str:
    """Ascending bytes, as in `"0"-"9" 0x80-0xbf`."""

    def show(byte: int) -> str:
        return quoted(as_text(bytes([byte]))) if byte < 0x80 else f"{byte:#x}"

    runs = ([byte for _, byte in run] for _, run in groupby(enumerate(values), lambda pair: pair[1] - pair[0]))
    return " ".join(show(run[0]) + f"-{show(run[-1])}" * (len(run) > 1) for run in runs)
