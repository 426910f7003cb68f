"""Turn a tokenizer's pieces, such as `Ġhi`, `▁hi` or `<0x0A>`, into bytes. Whole vocabularies at a time."""

import re
from collections.abc import Sequence
from itertools import count

import numpy as np

from .errors import VocabularyError
from .table import TokenTable

METASPACE = ("▁", " ")
WORDPIECE_REFUSAL = (
    "this is a WordPiece vocabulary: its spaces depend on neighbouring tokens, so text cannot be "
    "rebuilt from token bytes; use the tokenizer of a generative model"
)

_BYTE_PIECE = re.compile(rb"<0x([0-9A-Fa-f]{2})>")
_BOUNDARY = "\uffff"  # a non-character, which keeps pieces apart while they are decoded as one string
_BOUNDARY_BYTE = 0xC0  # never part of UTF-8, so few tokens hold it
_FOREIGN = 256


def _byte_level_alphabet() -> dict[str, int]:
    """Visible Latin-1 characters stand for themselves; other bytes take code points from 256 up."""
    spare = count(256)
    visible = {*range(0x21, 0x7F), *range(0xA1, 0x100)} - {0xAD}
    return {chr(byte if byte in visible else next(spare)): byte for byte in range(256)}


BYTE_LEVEL_ALPHABET = _byte_level_alphabet()


def decode_byte_level(pieces: Sequence[str], foreign_is_special: bool = False) -> TokenTable:
    """Decode GPT-2 style pieces. One with a character outside that alphabet is its own UTF-8."""
    joined = _BOUNDARY + _BOUNDARY.join(pieces)
    _check_space_marker(joined, declared="byte-level", marker="Ġ", rival="▁")
    lookup = np.full(max(map(ord, BYTE_LEVEL_ALPHABET)) + 2, _FOREIGN, np.uint16)
    lookup[list(map(ord, BYTE_LEVEL_ALPHABET))] = list(BYTE_LEVEL_ALPHABET.values())
    values = lookup.take(np.frombuffer(joined.encode("utf-32-le"), np.uint32), mode="clip")

    # One split cuts all tokens apart. The few that this would get wrong are redone singly.
    spans = np.fromiter(map(len, pieces), np.intp, len(pieces)) + 1
    starts = spans.cumsum() - spans
    values[starts] = 0
    awkward = np.flatnonzero((values == _FOREIGN) | (values == _BOUNDARY_BYTE))
    values[awkward] = 0
    values[starts] = _BOUNDARY_BYTE
    tokens = values.astype(np.uint8).tobytes().split(bytes([_BOUNDARY_BYTE]))[1:]
    table = TokenTable(tokens, "byte-level")
    for token_id in set((starts.searchsorted(awkward) - 1).tolist()):
        piece = pieces[token_id]
        in_alphabet = BYTE_LEVEL_ALPHABET.keys() >= set(piece)
        tokens[token_id] = bytes(map(BYTE_LEVEL_ALPHABET.__getitem__, piece)) if in_alphabet else piece.encode()
        if foreign_is_special and not in_alphabet:
            table.special_ids.add(token_id)
    return table


def decode_text(
    pieces: Sequence[str], replacements: Sequence[tuple[str, str]] = (), byte_fallback: bool = False
) -> TokenTable:
    """Decode pieces that are text, apart from markers to replace and, optionally, pieces like `<0x0A>`."""
    encoding = "sentencepiece" if METASPACE in replacements else "plain"
    _check_space_marker(_BOUNDARY + _BOUNDARY.join(pieces), declared=encoding, marker="▁", rival="Ġ")
    for marker, text in replacements:
        pieces = [piece.replace(marker, text) for piece in pieces]
    tokens = list(map(str.encode, pieces))
    table = TokenTable(tokens, encoding)
    if byte_fallback:
        for token_id in [i for i, token in enumerate(tokens) if token[:3] == b"<0x"]:
            if match := _BYTE_PIECE.fullmatch(tokens[token_id]):
                tokens[token_id] = bytes([int(match[1], 16)])
                table.fallback_ids.add(token_id)
    return table


def _check_space_marker(joined: str, declared: str, marker: str, rival: str) -> None:
    """Refuse pieces that plainly belong to another scheme. The rival marker alone could be a mere letter."""
    rivals = joined.count(_BOUNDARY + rival) - (joined + _BOUNDARY).count(_BOUNDARY + rival + _BOUNDARY)
    if rivals > joined.count(_BOUNDARY + marker):
        raise VocabularyError(
            f"conflict: the tokenizer's decoder declares {declared} pieces, but {rivals} of them mark a space "
            f"with {rival!r}; load the model's own tokenizer.json, or correct its decoder"
        )
