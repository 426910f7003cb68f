"""tiktoken's encodings and rank files."""

from base64 import b64decode
from functools import partial
from pathlib import Path
from typing import Any

from ..configs import apply_configs
from ..endings import endings
from ..model_files import ModelFiles
from ..table import TokenTable, read_once
from .lines import read_token_lines


def load(encoding: Any) -> TokenTable | None:
    return read_once(_read_with_eos, encoding, None) if is_encoding(encoding) else None


def is_encoding(value: object) -> bool:
    return hasattr(value, "decode_single_token_bytes")


def read_encoding(encoding: Any) -> TokenTable:
    special = {token_id: spelling.encode() for spelling, token_id in encoding._special_tokens.items()}
    ranks = encoding._mergeable_ranks
    table = TokenTable.from_ids(special | dict(zip(ranks.values(), ranks, strict=True)), "tiktoken")
    table.add_special(special)
    table.encode = partial(encoding.encode, allowed_special="all")
    return table


def read_file(path: Path, files: ModelFiles) -> TokenTable:
    # tiktoken's own reader keeps a copy of each path for good, and would return it after the file has changed.
    table = TokenTable.from_ids(read_token_lines(path, _parse_line, "base64 bytes and a rank"), "tiktoken")
    table.omits_special_tokens = True
    return apply_configs(table, files)


def _parse_line(line: str) -> tuple[int, bytes]:
    token, rank = line.split()
    return int(rank), b64decode(token, validate=True) if token != "=" else b""  # Whisper writes an empty token so


def _read_with_eos(encoding: Any) -> TokenTable:
    """An encoding gives its special tokens no roles; tiktoken's own `eot_token` also goes by spelling."""
    table, special = read_encoding(encoding), encoding._special_tokens
    table.add_eos([special[spelling] for spelling in endings(special)], "the special token's spelling")
    return table
