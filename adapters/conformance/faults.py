"""Real backends, wrapped so that they lie about their masks or fail."""

from collections.abc import Callable, Sequence
from itertools import count

from vocabridge.backends import BACKENDS, NewParser, Parser
from vocabridge.masks import with_tokens
from vocabridge.readers.source import Source
from vocabridge.vocab.vocabulary import Vocabulary

Trap = Callable[[str, int | None], None]

_names = count()


class Panic(BaseException):
    """Like a Rust panic, this is not an Exception."""


def faulty_backend(
    backend: str, lies: Sequence[int] = (), trap: Trap = lambda call, token_id: None, shares_masks: bool = True
) -> str:
    """Register a backend whose masks also allow `lies`, and return its name.

    `trap` may raise. It is given each call's name, and the last token that the parser was offered.
    Without `shares_masks`, the backend is asked at every step.
    """

    def compile_grammar(grammar: Source, vocab: Vocabulary) -> NewParser:
        new_parser = BACKENDS[backend](grammar, vocab)
        return lambda: _Faulty(new_parser(), lies, trap, shares_masks)

    BACKENDS.register(name := f"faulty-{backend}-{next(_names)}", compile_grammar)
    return name


class _Faulty(Parser):
    def __init__(self, real: Parser, lies: Sequence[int], trap: Trap, shares_masks: bool) -> None:
        self.substitutes, self.shares_masks = real.substitutes, shares_masks
        self._real, self._lies, self._trap = real, lies, trap
        self._last: int | None = None

    def mask(self) -> bytes:
        self._trap("mask", self._last)
        return with_tokens(self._real.mask(), self._lies)

    def accept(self, token_id: int) -> bool:
        accepted, self._last = self._real.accept(token_id), token_id
        self._trap("accept", token_id)  # afterwards, so that the real parser is left out of step
        return accepted

    def can_stop(self) -> bool:
        return self._real.can_stop()

    def rollback(self, count: int) -> bool:
        self._trap("rollback", self._last)
        return self._real.rollback(count)

    def fork(self) -> Parser | None:
        self._trap("fork", self._last)
        real = self._real.fork()
        return real and _Faulty(real, self._lies, self._trap, self.shares_masks)
