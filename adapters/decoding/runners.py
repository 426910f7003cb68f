"""A runner answers for one backend: which state a token leads to, and what a state's mask is."""

from typing import Any, Protocol

from vocabridge.automaton.idling import inert_bytes, is_inert
from vocabridge.automaton.lexemes import Lexemes
from vocabridge.automaton.masks import Masker
from vocabridge.automaton.stacks import END, State
from vocabridge.automaton.states import Automaton
from vocabridge.masks import Mask
from vocabridge.readers.source import Source
from vocabridge.vocab.vocabulary import Vocabulary

# One accepted token: the entry before it, its ID, the state that it led to, and how many tokens that makes.
Entry = tuple[Any, int, Any, int]

Exact = tuple[Automaton | None, State | None]  # an automaton and its state, as long as one follows the text

_STATE_BYTES = 500
_THREAD_BYTES = 150


def tokens_since(entry: Entry, length: int) -> list[int]:
    """The tokens that led to an entry, without the first `length`."""
    tokens = []
    while entry[3] > length:
        tokens.append(entry[1])
        entry = entry[0]
    return tokens[::-1]


class Runner(Protocol):
    """A runner that cannot go on raises `BackendError` or `GrammarError`, and stays usable."""

    start: Any

    def after(self, entry: Entry, token_id: int) -> Any:
        """The next state, which is false if the token does not fit."""

    def mask(self, entry: Entry) -> Mask:
        """With the EOS set if the text is complete. It is empty at a dead end."""

    def can_stop(self, entry: Entry) -> bool: ...

    def exact(self, entry: Entry) -> Exact: ...

    def rewind(self, length: int) -> None: ...

    def fork(self) -> "Runner": ...


class AutomatonRunner:
    """The state says everything, so one runner serves all sequences."""

    def __init__(self, source: Source, vocab: Vocabulary) -> None:
        self._automaton = Automaton(source, vocab.owned(Lexemes))
        self._masker = vocab.owned(Masker)
        self._tokens = vocab.tokens
        self._masks: dict[State, Mask] = self._automaton.cache.table()
        self._sequences = 0
        self.start = self._automaton.start
        vocab.owned(_Newcomer).replace_with(self)

    def forget_if_used_once(self) -> None:
        if self._sequences <= 1:
            self._automaton.cache.clear()

    def after(self, entry: Entry, token_id: int) -> State:
        return self._automaton.after(entry[2], self._tokens[token_id])

    def mask(self, entry: Entry) -> Mask:
        mask = self._masks.get(state := entry[2])
        if mask is None:
            mask = self._masks[state] = self._masker.mask(self._automaton, state)
            self._automaton.cache.charge(_STATE_BYTES + _THREAD_BYTES * len(state))
        return mask

    def can_stop(self, entry: Entry) -> bool:
        return END in entry[2]

    def exact(self, entry: Entry) -> Exact:
        return self._automaton, entry[2]

    def rewind(self, length: int) -> None:
        pass

    def fork(self) -> Runner:
        self._sequences += 1
        return self


class ComposedRunner(AutomatonRunner):
    """For a grammar that may name tokens, or have long runs of free text."""

    def __init__(self, source: Source, vocab: Vocabulary) -> None:
        super().__init__(source, vocab)
        self._inert: dict[State, bytes] = self._automaton.cache.table()
        self._following: dict[tuple[State, int], State] = self._automaton.cache.table()
        self._special_ids = vocab.special_ids

    def after(self, entry: Entry, token_id: int) -> State:
        state: State = entry[2]
        token = self._tokens[token_id]
        if (inert := self._inert.get(state)) and is_inert(token, inert) and token_id not in self._special_ids:
            return state
        if following := self._following.get((state, token_id)):
            return following
        following = self._automaton.after_token(state, token_id, token)
        if len(state) + len(following) > 2:  # a step through markup is slow, and recurs in every turn
            self._following[state, token_id] = following
            self._automaton.cache.charge(_STATE_BYTES + _THREAD_BYTES * len(following))
        if len(state) > 1 and following == state and state not in self._inert:
            self._inert[state] = inert_bytes(self._automaton, state)
        return following


class _Newcomer:
    """The latest grammar on a vocabulary.

    Many schemas serve one request only. Keeping their states would fill the cache, and cost Python's garbage
    collector a third as much time as finding them did. So they stay only until the next new grammar comes.
    """

    def __init__(self, vocab: Vocabulary) -> None:
        self._runner: AutomatonRunner | None = None

    def replace_with(self, runner: AutomatonRunner) -> None:
        previous, self._runner = self._runner, runner
        if previous:
            previous.forget_if_used_once()
