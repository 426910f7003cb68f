"""The runner for a library backend. Its sequences share masks, and its failures are contained."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from copy import copy
from itertools import count
from typing import Any

from vocabridge.automaton.lexemes import Lexemes
from vocabridge.automaton.masks import Masker, most_brackets
from vocabridge.automaton.stacks import State
from vocabridge.automaton.states import Automaton
from vocabridge.backends import BACKENDS, NewParser, Parser
from vocabridge.decoding.runners import Entry, Exact, Runner, tokens_since
from vocabridge.errors import INTERRUPTS, BackendError, Error, GrammarError
from vocabridge.masks import Mask, Masks, both, either
from vocabridge.readers.source import Source
from vocabridge.tree.limits import MAX_OPTIONAL_DEPTH
from vocabridge.vocab.cache import Cache
from vocabridge.vocab.vocabulary import Vocabulary

_MAX_LAG = 256  # tokens, so that no step has more than these to catch up on
_STRIDE = 16  # tokens that a parser at that limit is moved by; rows of a batch get there together
_PARSER_STEP_BYTES = 4000  # by which what a library's parsers share may grow


class SharedWork:
    """A library backend's form of one grammar, and what its parsers have found out.

    Texts with the same *key* share their answers. Where the automaton can follow, that is its state. Otherwise
    it is a number that stands for the tokens so far.
    """

    def __init__(self, source: Source, vocab: Vocabulary, backend: str) -> None:
        self.vocab, self.masks = vocab, vocab.owned(Masks)
        self.cache = Cache()
        self.known_masks: dict[Hashable, Mask] = self.cache.table()
        self.known_stops: dict[Hashable, bool] = self.cache.table()
        # Unless the grammar can name a special token, one in a mask is the backend's mistake.
        self.matchable = self.masks.used if source.may_name_tokens else self.masks.text
        self._source, self._backend, self._compile = source, backend, BACKENDS[backend]
        self._trails: dict[tuple[Hashable, int], int] = self.cache.table()
        self._numbers = count()
        parser = self.new_parser()
        self.shares_masks = parser.shares_masks
        self.automaton: Automaton | None = None
        if parser.substitutes is not None:
            with suppress(GrammarError):
                self.automaton = Automaton(source, vocab.owned(Lexemes), parser.substitutes)

    def new_parser(self) -> Parser:
        try:
            new_parser: NewParser = self.cache.get("compiled", self._compile_again)
            return new_parser()
        except (Error, *INTERRUPTS):
            raise
        except BaseException as error:
            raise GrammarError(f"{self._backend} cannot compile the {self._source.kind} grammar: {error}") from error

    def distrust(self) -> None:
        """A parser has failed. What it shared with the others may be spoilt or full, so no new one gets that."""
        self.cache.drop("compiled")

    def after(self, state: tuple[State | None, Hashable], token_id: int) -> tuple[State | None, Hashable] | None:
        """The automaton's state if it still follows, and the key. None if it refuses the token."""
        exact, key = state
        if self.automaton and exact:
            with suppress(GrammarError):  # too costly to follow from here on
                exact = self.automaton.after_token(exact, token_id, self.vocab.tokens[token_id])
                return (exact, self.automaton.loosened(exact)) if exact else None
        return None, self._trails.setdefault((key, token_id), next(self._numbers))

    def within_nesting_limit(self, packed: bytes, exact: State | None) -> bytes:
        """No library counts how deep JSON nests, so near the limit the automaton's mask applies too."""
        if not (self.automaton and exact and (depth := max(stack.depth for _, stack in exact))):
            return packed
        if depth + self.vocab.owned(most_brackets) < MAX_OPTIONAL_DEPTH:
            return packed
        return both(packed, self.vocab.owned(Masker).mask(self.automaton, exact).to_bytes())

    def _compile_again(self) -> NewParser:
        new_parser: NewParser = self._compile(self._source, self.vocab)
        self.cache.charge(new_parser().shared_bytes)
        return new_parser


class ParserRunner:
    """Drives a library's parser, which may break at any call.

    The parser is only a cache of the journal. It lags behind while other sequences have done the work, and
    it is out of `_parser` during every call, so any failure drops it and the next call builds a new one.
    """

    def __init__(self, shared: SharedWork) -> None:
        self._shared = shared
        self._parser: Parser | None = None
        self._parsed = 0
        self.start = shared.automaton and shared.automaton.start, "start"

    def after(self, entry: Entry, token_id: int) -> Any:
        if state := self._shared.after(entry[2], token_id):
            following = entry, token_id, state, entry[3] + 1
            if state[1] not in self._shared.known_stops:
                self.can_stop(following)  # a parser that cannot take the token must say so now
            elif entry[3] - self._parsed >= _MAX_LAG:
                self._ask(entry, lambda parser: None, lag=_MAX_LAG - _STRIDE)
        return state

    def mask(self, entry: Entry) -> Mask:
        shared = self._shared
        exact, key = entry[2]
        mask = shared.known_masks.get(key)
        if mask is None:
            eos = shared.masks.eos if self.can_stop(entry) else shared.masks.nothing
            packed = self._ask(entry, lambda parser: both(parser.mask()[: len(eos)], shared.matchable))
            mask = shared.masks.mask(either(shared.within_nesting_limit(packed, exact), eos))
            if shared.shares_masks:
                shared.known_masks[key] = mask
        return mask

    def can_stop(self, entry: Entry) -> bool:
        key = entry[2][1]
        can_stop = self._shared.known_stops.get(key)
        if can_stop is None:
            can_stop = bool(self._ask(entry, lambda parser: parser.can_stop()))
            self._shared.cache.charge(_PARSER_STEP_BYTES)
            if self._shared.shares_masks:
                self._shared.known_stops[key] = can_stop
        return can_stop

    def exact(self, entry: Entry) -> Exact:
        return self._shared.automaton, entry[2][0]

    def rewind(self, length: int) -> None:
        if self._parser and self._parsed > length:
            parser, self._parser = self._parser, None
            try:
                if parser.rollback(self._parsed - length):
                    self._parser, self._parsed = parser, length
            except BaseException as error:
                self._contain(error)  # a new parser replays the journal instead

    def fork(self) -> Runner:
        fork = copy(self)
        fork._parser = None
        try:
            fork._parser = self._parser and self._parser.fork()
        except BaseException as error:
            self._contain(error)
        return fork

    def _ask[T](self, entry: Entry, question: Callable[[Parser], T], lag: int = 0) -> T:
        """Put a question to a parser that has read up to the entry. If that fails, a new one gets one more try."""
        try:
            return self._ask_once(entry, question, lag)
        except BackendError:
            return self._ask_once(entry, question, lag)

    def _ask_once[T](self, entry: Entry, question: Callable[[Parser], T], lag: int) -> T:
        parser, self._parser = self._parser, None
        try:
            if parser is None:
                parser, self._parsed = self._shared.new_parser(), 0
            tokens = tokens_since(entry, self._parsed)
            for token_id in tokens[: max(len(tokens) - lag, 0)]:
                if not parser.accept(token_id):
                    raise BackendError("it refused a token that its own mask allowed")
                self._parsed += 1
            answer = question(parser)
        except BaseException as error:
            raise self._contain(error) from error
        self._parser = parser
        return answer

    def _contain(self, error: BaseException) -> BackendError:
        self._parser = None
        if isinstance(error, INTERRUPTS):
            raise error
        self._shared.distrust()
        return BackendError(f"the backend failed: {error}")
