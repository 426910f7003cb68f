"""The thin interface to grammar backends.

A backend is a function `(grammar, vocab) -> new_parser`. It compiles once and raises `GrammarError` for what
it cannot enforce; `new_parser()` then makes a `Parser` for each sequence, from any thread.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

from vocabridge.errors import BackendError
from vocabridge.vocab.registry import Registry

BACKENDS = Registry(
    "vocabridge.backends",
    {
        "kbnf": "vocabridge.backends.kbnf:compile_grammar",
        "llguidance": "vocabridge.backends.llguidance:compile_grammar",
    },
    BackendError,
)


class Parser(ABC):
    """One sequence's place in a grammar. It needs no range checks, EOS handling or recovery of its own:
    it is offered only tokens that a mask allowed there, and is dropped once it refuses one or raises."""

    shares_states = False  # whether it reads schemas and regexes as `vocabridge.states` assumes

    @abstractmethod
    def mask(self) -> bytes:
        """The tokens that can come next: bit `i & 7` of byte `i >> 3`, padded to whole 32-bit words."""

    @abstractmethod
    def accept(self, token_id: int) -> bool:
        """Move past a token, or return False."""

    @abstractmethod
    def can_stop(self) -> bool:
        """Whether the text so far is a complete match."""

    def rollback(self, count: int) -> bool:
        """Undo the last tokens, or return False to have the others replayed on a new parser."""
        return False

    def fork(self) -> "Parser | None":
        """An independent copy, or None to have the tokens replayed on a new parser."""
        return None


NewParser = Callable[[], Parser]
