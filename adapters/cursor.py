"""Drive a backend's parser, which may break at any call, so that callers never see it broken."""

from copy import copy

from vocabridge.backends import Parser
from vocabridge.compiled import CompiledGrammar, state_after
from vocabridge.errors import INTERRUPTS, BackendError
from vocabridge.masks import combined, interned


class Cursor:
    """The tokens that a grammar has accepted, and the state they lead to.

    The parser is only a cache of that journal. It lags behind while other sequences have done the work, and
    it is out of `_parser` during every call, so any failure drops it and the next call builds a new one.
    """

    def __init__(self, compiled: CompiledGrammar) -> None:
        self.tokens: list[int] = []
        self.state = compiled.start
        self._compiled = compiled
        self._serials: list[int] = []  # of the state before each token
        self._parser: Parser | None = None
        self._parsed = 0

    def mask(self) -> bytes:
        """The packed mask, with the EOS set if the text is complete. It is empty at a dead end."""
        try:
            return self.state.mask or self._compute_mask()
        except BackendError:
            return self._compute_mask()

    def push(self, token_id: int) -> None:
        """Move past a token from the mask, or raise `BackendError` and stay."""
        state = state_after(self.state.serial, token_id)
        if state.can_stop is None:
            try:
                parser = self._take_parser()
                if not parser.accept(token_id):
                    raise BackendError("it refused a token that its own mask allowed")
                state.can_stop = parser.can_stop()
            except BaseException as error:
                raise _contained(error) from error
            self._parser = parser
            self._parsed += 1
        self._serials.append(self.state.serial)
        self.tokens.append(token_id)
        self.state = state

    def truncate(self, length: int) -> None:
        """Go back to just after the first `length` tokens."""
        if length >= len(self.tokens):
            return
        state = state_after(self._serials[length - 1], self.tokens[length - 1]) if length else self._compiled.start
        del self.tokens[length:], self._serials[length:]
        self.state = state
        if self._parser and self._parsed > length:
            parser, self._parser = self._parser, None
            try:
                if parser.rollback(self._parsed - length):
                    self._parser, self._parsed = parser, length
            except INTERRUPTS:
                raise
            except BaseException:
                pass  # a new parser replays the journal instead

    def can_stop(self) -> bool:
        if self.state.can_stop is None:  # rolled back to a state that the cache had forgotten
            self.mask()
        return bool(self.state.can_stop)

    def fork(self) -> "Cursor":
        fork = copy(self)
        fork.tokens, fork._serials, fork._parser = self.tokens.copy(), self._serials.copy(), None
        try:
            fork._parser = self._parser and self._parser.fork()
        except INTERRUPTS:
            raise
        except BaseException:
            self._parser = None
        return fork

    def _compute_mask(self) -> bytes:
        compiled, state = self._compiled, self.state
        try:
            parser = self._take_parser()
            if state.can_stop is None:
                state.can_stop = parser.can_stop()
            eos = compiled.eos_mask if state.can_stop else compiled.empty_mask
            state.mask = mask = combined(interned(parser.mask()), compiled.matchable, eos)
        except BaseException as error:
            raise _contained(error) from error
        self._parser = parser
        return mask

    def _take_parser(self) -> Parser:
        parser, self._parser = self._parser, None
        if parser is None:
            parser, self._parsed = self._compiled.new_parser(), 0
        while self._parsed < len(self.tokens):
            if not parser.accept(self.tokens[self._parsed]):
                raise BackendError("it refused a token that it had accepted before")
            self._parsed += 1
        return parser


def _contained(error: BaseException) -> BackendError:
    if isinstance(error, INTERRUPTS):
        raise error
    return BackendError(f"the backend failed: {error}")
