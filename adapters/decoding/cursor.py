"""Drive a backend's parser, which may break at any call, so that callers never see it broken."""

from copy import copy

from vocabridge.backends import Parser
from vocabridge.decoding.compiled import CompiledGrammar
from vocabridge.errors import INTERRUPTS, BackendError
from vocabridge.masks import combined, interned
from vocabridge.states import state_at

_MAX_LAG = 256  # tokens, so that no step has more than these to catch up on
_STRIDE = 16  # tokens that a parser at that limit is moved by; rows of a batch get there together


class Cursor:
    """The tokens that a grammar has accepted, and the state they lead to.

    The parser is only a cache of that journal. It lags behind while other sequences have done the work, and
    it is out of `_parser` during every call, so any failure drops it and the next call builds a new one.
    """

    def __init__(self, compiled: CompiledGrammar) -> None:
        self.tokens: list[int] = []
        self.state = state_at(compiled.places.start.key)
        self._compiled = compiled
        self._places = [compiled.places.start]  # and the one after each token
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
        place = self._compiled.places.after(self._places[-1], token_id)
        state = state_at(place.key)
        try:
            if state.can_stop is None:
                parser = self._take_parser()
                if not parser.accept(token_id):
                    raise BackendError("it refused a token that its own mask allowed")
                state.can_stop = parser.can_stop()
                self._parser = parser
                self._parsed += 1
            elif len(self.tokens) - self._parsed >= _MAX_LAG:
                self._parser = self._take_parser(lag=_MAX_LAG - _STRIDE)
        except BaseException as error:
            raise _contained(error) from error
        self._places.append(place)
        self.tokens.append(token_id)
        self.state = state

    def truncate(self, length: int) -> None:
        """Go back to just after the first `length` tokens."""
        if length >= len(self.tokens):
            return
        del self.tokens[length:], self._places[length + 1 :]
        self.state = state_at(self._places[-1].key)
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
        if self.state.can_stop is None:  # the start, or a state that the cache has forgotten
            self.mask()
        return bool(self.state.can_stop)

    def fork(self) -> "Cursor":
        fork = copy(self)
        fork.tokens, fork._places, fork._parser = self.tokens.copy(), self._places.copy(), None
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
            state.mask = mask = combined(interned(parser.mask()[: len(eos)]), compiled.matchable, eos)
        except BaseException as error:
            raise _contained(error) from error
        self._parser = parser
        return mask

    def _take_parser(self, lag: int = 0) -> Parser:
        parser, self._parser = self._parser, None
        if parser is None:
            parser, self._parsed = self._compiled.new_parser(), 0
        while self._parsed < len(self.tokens) - lag:
            if not parser.accept(self.tokens[self._parsed]):
                raise BackendError("it refused a token that it had accepted before")
            self._parsed += 1
        return parser


def _contained(error: BaseException) -> BackendError:
    if isinstance(error, INTERRUPTS):
        raise error
    return BackendError(f"the backend failed: {error}")
