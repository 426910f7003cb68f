"""The tokens that a grammar has accepted. When one backend gives up on them, the next takes over."""

from copy import copy

from vocabridge.decoding.compiled import CompiledGrammar
from vocabridge.decoding.runners import Entry, Exact, tokens_since
from vocabridge.errors import BackendError, GrammarError
from vocabridge.masks import Mask

_GIVING_UP = (BackendError, GrammarError)


class Cursor:
    """The journal is a linked list that forks share, so neither a fork nor going back copies it."""

    def __init__(self, compiled: CompiledGrammar) -> None:
        self._compiled = compiled
        self._runner = compiled.new_runner(compiled.backends[0])
        self._reserves = compiled.backends[1:]
        self._last: Entry = None, -1, self._runner.start, 0

    @property
    def tokens(self) -> list[int]:
        return tokens_since(self._last, 0)

    @property
    def length(self) -> int:
        return self._last[3]

    def mask(self) -> Mask:
        """With the EOS set if the text is complete. It is empty at a dead end."""
        try:
            return self._runner.mask(self._last)
        except _GIVING_UP as error:
            self._change_backend(error)
            return self.mask()

    def can_stop(self) -> bool:
        try:
            return self._runner.can_stop(self._last)
        except _GIVING_UP as error:
            self._change_backend(error)
            return self.can_stop()

    def exact(self, entry: Entry | None = None) -> Exact:
        return self._runner.exact(entry or self._last)

    def push(self, token_id: int) -> None:
        """Move past a token from the mask, or raise `BackendError` and stay."""
        last = self._last
        try:
            state = self._runner.after(last, token_id)
        except _GIVING_UP as error:
            self._change_backend(error)
            return self.push(token_id)
        if not state:
            raise BackendError("the backend failed: the grammar refuses a token that its own mask allowed")
        self._last = last, token_id, state, last[3] + 1
        return None

    def entry_at(self, length: int) -> Entry:
        entry = self._last
        while entry[3] > length:
            entry = entry[0]
        return entry

    def truncate(self, length: int) -> None:
        """Go back to just after the first `length` tokens."""
        self._last = self.entry_at(length)
        self._runner.rewind(length)

    def fork(self) -> "Cursor":
        fork = copy(self)
        fork._runner = self._runner.fork()
        return fork

    def _change_backend(self, cause: Exception) -> None:
        """Replay the journal on the next backend that takes it. If none does, raise `BackendError` and stay."""
        for index, backend in enumerate(self._reserves):
            try:
                runner = self._compiled.new_runner(backend)
                last: Entry = None, -1, runner.start, 0
                for token_id in self.tokens:
                    if not (state := runner.after(last, token_id)):
                        raise BackendError(f"{backend} runs a narrower grammar")
                    last = last, token_id, state, last[3] + 1
            except _GIVING_UP:
                continue
            self._runner, self._reserves, self._last = runner, self._reserves[index + 1 :], last
            return
        raise cause if isinstance(cause, BackendError) else BackendError(f"the backend gave up: {cause}")
