"""Everything that vocabridge raises."""

from typing import Any

from vocabridge.vocab.errors import INTERRUPTS, Error, MissingExtra, VocabularyError

__all__ = [
    "INTERRUPTS",
    "BackendError",
    "Error",
    "GenerationError",
    "GrammarError",
    "MissingExtra",
    "TokenRejected",
    "UsageError",
    "VocabularyError",
]


class GrammarError(Error):
    """A grammar is malformed, past a limit, or not supported by the chosen backend."""


class BackendError(Error):
    """A backend is unavailable or keeps failing, or no token can continue the text."""


class GenerationError(Error):
    """A sequence has no valid result: it is incomplete, cannot be parsed, or was ended by its hook."""


class UsageError(Error, ValueError):
    """An argument, or a combination of engine options, cannot work."""


class TokenRejected(Error, ValueError):
    """A token does not fit. The matcher is as it was, so another one can be offered."""

    def __init__(self, token_id: int, token_bytes: bytes, position: int, reason: str) -> None:
        super().__init__(f"token {token_id} {token_bytes!r} rejected at position {position}: {reason}")
        self.token_id = token_id
        self.token_bytes = token_bytes
        self.position = position
        self.reason = reason

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.token_id, self.token_bytes, self.position, self.reason)


def incomplete(details: str) -> str:
    """The message for a text that was cut off."""
    return f"the text is incomplete {details}; allow more tokens, or pass finish_within to have it end in time"
