"""RWKV world vocabularies: the text files, and the rwkv package's tokenizer."""

import ast
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..configs import apply_configs
from ..model_files import ModelFiles
from ..table import TokenTable, read_once
from . import tokenizer_json
from .lines import read_token_lines

# One string or bytes literal and nothing else, so that a line cannot be an expression.
_LINE = re.compile(r"""(\d+) (b?(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")) (\d+)\s*""")


def load(source: Any) -> TokenTable | None:
    tokenizer = getattr(source, "tokenizer", source)  # a PIPELINE
    return (
        read_once(_read_tokenizer, tokenizer, None)
        if hasattr(tokenizer, "idx2token")
        else tokenizer_json.load(tokenizer)
    )


def read_file(path: Path, files: ModelFiles) -> TokenTable:
    return apply_configs(_table(read_token_lines(path, _parse_line, "an ID, a quoted token and its length")), files)


def _read_tokenizer(tokenizer: Any) -> TokenTable:
    table = _table(tokenizer.idx2token)
    table.encode = tokenizer.encode
    return table


def _table(tokens: Mapping[int, bytes]) -> TokenTable:
    table = TokenTable.from_ids(tokens, "rwkv")
    if 0 not in tokens:
        table.add_eos(0, "RWKV's reserved ID 0")
    return table


def _parse_line(line: str) -> tuple[int, bytes]:
    if not (match := _LINE.fullmatch(line)):
        raise ValueError(line)
    token_id, literal, length = match.groups()
    value = ast.literal_eval(literal) if "\\" in literal or literal[0] == "b" else literal[1:-1]
    token = value if isinstance(value, bytes) else value.encode()
    if len(token) != int(length):
        raise ValueError(line)
    return int(token_id), token
