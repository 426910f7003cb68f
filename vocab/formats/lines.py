"""Files with one token a line."""

from collections.abc import Callable
from pathlib import Path

from ..errors import VocabularyError
from ..model_files import read_text


def read_token_lines(path: Path, parse: Callable[[str], tuple[int, bytes]], expected: str) -> dict[int, bytes]:
    tokens: dict[int, bytes] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):  # tokens hold the other line separators
        if not line.strip():
            continue
        try:
            token_id, token = parse(line)
        except (ValueError, SyntaxError):
            raise VocabularyError(
                f"{path} is truncated or damaged: line {number} must hold {expected}, not {line!r:.80}"
            ) from None
        if token_id in tokens:
            raise VocabularyError(f"{path} is truncated or damaged: line {number} repeats ID {token_id}")
        tokens[token_id] = token
    return tokens
