"""The thin interface to grammar backends.

A backend is a function `(grammar, vocab) -> new_parser`. It compiles once and raises `GrammarError` for what
it cannot enforce; `new_parser()` then makes a `Parser` for each sequence, from any thread.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

from vocabridge.errors import BackendError
from vocabridge.tree.nodes import Node
from vocabridge.vocab.registry import Registry

BACKENDS = Registry(
    "vocabridge.backends",
    {
        "automaton": "vocabridge.backends.automaton:compile_grammar",
        "kbnf": "vocabridge.backends.kbnf:compile_grammar",
        "llguidance": "vocabridge.backends.llguidance:compile_grammar",
    },
    BackendError,
)


class Parser(ABC):
    """One sequence's progress through a grammar. It needs no range checks, EOS handling or recovery of its own:
    it is offered only tokens that a mask allowed there, and is dropped once it refuses one or raises."""

    # A parser that runs `grammar.tree` sets this to the nodes that it narrows, each with the node that it runs.
    # Texts in the same state of that tree then share their masks. Otherwise only identical tokens do.
    substitutes: Mapping[Node, Node] | None = None
    shares_masks = True  # a test sets this to False to have the parser asked every time
    shared_bytes = 1_000_000  # an estimate of the compiled grammar, for the limit on caches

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
