"""One sequence's progress through a constraint."""

import operator
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from typing import Any, SupportsIndex, cast

import numpy as np
from numpy.typing import NDArray

from vocabridge.decoding.budget import Budget
from vocabridge.decoding.compiled import CompiledGrammar
from vocabridge.decoding.cursor import Cursor
from vocabridge.decoding.forcing import forced_tokens
from vocabridge.decoding.gates import Gate, GateState
from vocabridge.decoding.runners import Entry, tokens_since
from vocabridge.drafts.drafter import Drafter
from vocabridge.errors import BackendError, GenerationError, TokenRejected, UsageError, incomplete
from vocabridge.masks import Mask
from vocabridge.results.parsers import Structured, parsing
from vocabridge.results.transcript import Transcript

# The entry before, the gate's state, and the position: a linked list that forks share.
_GateEntry = tuple[Any, GateState, int]

_EXCERPT = 60  # characters


class Matcher[T = Any]:
    """Says which tokens may come next, and accepts them one by one. Get one from `Constraint.matcher`.

    A mask bit is set exactly when `validate` counts the token, and exactly when `accept_token` takes it.
    Any thread may use a matcher, but only one at a time.
    """

    def __init__(
        self,
        compiled: CompiledGrammar,
        parse: Callable[[str], T],
        stop_ids: tuple[int, ...],
        gate: tuple[Gate, GateState] | None,
        prompt: Sequence[int] = (),
        finish_within: int | None = None,
    ) -> None:
        self.vocab = compiled.vocab
        self._stop_ids = tuple(token_id for token_id in stop_ids if token_id not in self.vocab.eos_ids)
        self.eos_ids = self.vocab.eos_ids + self._stop_ids
        self._masks = compiled.masks
        self._compiled = compiled
        self._parse = parse
        self._gate = gate[0] if gate else None
        self._cursor = Cursor(compiled)
        self._mask: Mask | None = None
        self._bans: dict[int, frozenset[int]] = {}  # by position: tokens that the backend failed on
        # Accepted tokens fall into three spans: those at the gate, those in the grammar, and EOS tokens.
        self._position = 0
        self._at_gate: _GateEntry = None, gate[1] if gate else b"", 0
        self._opened_at: int | None = None if gate else 0
        self._carried = 0  # tokens in the cursor that came from the one that opened the gate
        self._finished_at: int | None = None
        self._text_tokens = 0  # once it is finished: those in the cursor, without an EOS that the grammar named
        self._transcript: tuple[Transcript, Entry] | None = None  # with the last token that it has seen
        self._budget: Budget | None = None
        if finish_within is not None:
            text_stop_ids = tuple(token_id for token_id in self._stop_ids if self.vocab.is_text[token_id])
            self._budget = Budget(finish_within, compiled, self._cursor, gate, text_stop_ids)
        self._prompt = prompt
        self._drafter: Drafter | None = None

    def __repr__(self) -> str:
        status = "finished" if self.is_finished else "complete" if self.can_stop else "incomplete"
        text = repr(self.text) if len(self.text) <= _EXCERPT else f"…{self.text[-_EXCERPT:]!r}"
        return f"<Matcher for {self._compiled.source.kind}: {status} after {self._position} tokens, {text}>"

    @property
    def position(self) -> int:
        """How many tokens have been accepted."""
        return self._position

    @property
    def eos_mask(self) -> Mask:
        return self._masks.edited(self._masks.mask(self._masks.eos), self._stop_ids, allowed=True)

    @property
    def can_stop(self) -> bool:
        """Whether the text so far is a complete match."""
        return not self._is_before_marker and self._cursor.can_stop()

    @property
    def is_finished(self) -> bool:
        """Whether an EOS has been accepted."""
        return self._finished_at is not None

    @property
    def was_shortened(self) -> bool:
        """Whether `finish_within` banned any token so far, and so may have changed the text."""
        return self._budget is not None and self._budget.has_narrowed()

    @property
    def text(self) -> str:
        """The constrained text so far. A character whose bytes are incomplete shows as U+FFFD."""
        ids = self._cursor.tokens[: self._text_length]
        return b"".join(map(self.vocab.tokens.__getitem__, ids)).decode(errors="replace")

    def result(self) -> T:
        """The parsed text: JSON, a value of the grammar's type, Formatron captures or a str."""
        self.check_complete()
        with parsing():
            if isinstance(self._parse, Structured):  # only the tokens show which parts of the text are special
                return cast(T, self._caught_up().value(self._parse, is_complete=True))
            return self._parse(self.text)

    def partial(self) -> Any:
        """The value so far: plain JSON data, a dict of captures, a message, or the text. It is not validated."""
        with parsing():
            return self._caught_up().value(self._parse, is_complete=False)

    def check_complete(self) -> None:
        if not self.can_stop:
            raise GenerationError(incomplete(f"after {self._position} tokens: {self.text[-80:]!r}"))

    def mask(self) -> NDArray[np.int32]:
        """The tokens that may come next: bit `i & 31` of word `i >> 5`. The array is the caller's to keep.

        Raises `BackendError` at a dead end, where the vocabulary has no token that the grammar could take.
        """
        return self.shared_mask().to_array()

    def shared_mask(self) -> Mask:
        """`mask()` in the form that sequences share, without a copy."""
        mask = self._mask or self._compute_mask()
        if mask.bitmap.is_empty and not mask.more:
            raise BackendError(f"dead end: no token can continue {self.text[-80:]!r}; roll back or reset")
        return mask

    def accept_token(self, token_id: SupportsIndex) -> None:
        """Move past a token, or raise `TokenRejected` and change nothing."""
        try:
            token_id = operator.index(token_id)
        except TypeError:
            raise UsageError(f"a token ID must be an int, not {token_id!r}") from None
        mask = self._mask or self._compute_mask()
        if not (0 <= token_id < self.vocab.size and mask.allows(token_id)):
            raise self._rejection(token_id, self._why_not(token_id))
        try:
            if token_id in self.eos_ids:
                self._accept_eos(token_id)
            elif self._opened_at is None:
                self._accept_at_gate(token_id)
            else:
                self._cursor.push(token_id)
        except BackendError as error:
            self._bans[self._position] = self._bans.get(self._position, frozenset()) | {token_id}
            self._rewind(self._position)
            raise self._rejection(token_id, str(error)) from error
        if self._budget:
            self._budget.accepted(self._position, token_id)
        self._position += 1
        self._mask = None

    def validate(self, token_ids: Iterable[SupportsIndex]) -> int:
        """How many of these tokens could be accepted in a row. Changes nothing."""
        start, mask = self._position, self._mask
        try:
            for token_id in token_ids:
                self.accept_token(token_id)
        except TokenRejected:
            pass
        finally:
            count = self._position - start
            if count:
                self._rewind(start)
                self._mask = mask
        return count

    def rollback(self, count: int) -> None:
        """Undo the last `count` accepted tokens, EOS included."""
        if not 0 <= count <= self._position:
            raise UsageError(f"cannot roll back {count} tokens: {self._position} have been accepted")
        if count:
            self._rewind(self._position - count)

    def reset(self) -> None:
        """Go back to the start."""
        self._bans.clear()
        self._rewind(0)

    def fork(self) -> "Matcher[T]":
        """An independent matcher after the same tokens."""
        fork = object.__new__(type(self))
        fork.__dict__ = self.__dict__.copy()
        fork._cursor, fork._bans = self._cursor.fork(), self._bans.copy()
        fork._budget, fork._drafter = self._budget and copy(self._budget), self._drafter and copy(self._drafter)
        return fork

    __copy__ = fork

    def forced_tokens(self) -> list[int]:
        """Tokens for text that must come next, which an engine can append without sampling. Changes nothing."""
        return [] if self._opened_at is None else forced_tokens(self)

    def draft(self, limit: int) -> list[int]:
        """Up to `limit` likely next tokens that the grammar allows, for the model to verify. Changes nothing."""
        if type(limit) is not int or limit < 0:
            raise UsageError(f"limit must be an int of 0 or more, not {limit!r}")
        if self.is_finished:
            return []
        self._drafter = self._drafter or Drafter(self.vocab, self._prompt)
        ids = [] if self._is_before_marker else self._drafter.draft(self._cursor, limit)
        if ids is None:
            ids = self.forced_tokens()[:limit]
        try:
            return ids[: self.validate(ids)]
        except BackendError:
            return []  # the ordinary path reports it

    def _caught_up(self) -> Transcript:
        transcript, seen = self._transcript or (Transcript.empty(self._compiled.source, self._parse), None)
        last = self._cursor.entry_at(self._text_length)
        if seen is None or self._cursor.entry_at(min(seen[3], last[3])) is not seen:  # it was rolled back
            transcript, seen = transcript.restarted(), None
        transcript = transcript.extended(tokens_since(last, seen[3] if seen else 0), self.vocab)
        self._transcript = transcript, last
        return transcript

    @property
    def _is_before_marker(self) -> bool:
        return self._opened_at is None and isinstance(self._at_gate[1], bytes)

    @property
    def _text_length(self) -> int:
        return self._text_tokens if self.is_finished else self._cursor.length

    def _compute_mask(self) -> Mask:
        if self._finished_at is not None:
            mask = self.eos_mask
        elif self._gate and self._opened_at is None:
            mask = self._gate.mask(self._compiled, self._at_gate[1])
        else:
            mask = self._cursor.mask()
        if self._budget and self._finished_at is None:
            at_gate = (self._gate, self._at_gate[1]) if self._gate and self._opened_at is None else None
            mask = self._budget.narrowed(mask, self._position, self._cursor, at_gate)
        if self._stop_ids:
            mask = self._with_stop_ids(mask)
        if self._position in self._bans:
            mask = self._masks.edited(mask, tuple(self._bans[self._position]), allowed=False)
        self._mask = mask
        return mask

    def _with_stop_ids(self, mask: Mask) -> Mask:
        if self.can_stop:
            return self._masks.edited(mask, self._stop_ids, allowed=True)
        cutting = [i for i in self._stop_ids if mask.allows(i) and not self._is_named_as_the_end(i)]
        return self._masks.edited(mask, tuple(cutting), allowed=False) if cutting else mask

    def _is_named_as_the_end(self, token_id: int) -> bool:
        """Such as the special token that closes a tool call, at which an engine may well stop."""
        if self.vocab.is_text[token_id] or self._is_before_marker:
            return False
        self._cursor.push(token_id)
        is_complete = self._cursor.can_stop()
        self._cursor.truncate(self._cursor.length - 1)
        return is_complete

    def _accept_eos(self, token_id: int) -> None:
        length = self._cursor.length
        if not self.can_stop:  # the grammar names this EOS
            (self._accept_at_gate if self._opened_at is None else self._cursor.push)(token_id)
        if self._finished_at is None and self.can_stop:
            self._finished_at, self._text_tokens = self._position, length

    def _accept_at_gate(self, token_id: int) -> None:
        assert self._gate
        outcome = self._gate.step(self._compiled, self._at_gate[1], token_id)
        if not isinstance(outcome, list):
            self._at_gate = self._at_gate, outcome, self._position + 1
            return
        for carried in outcome:
            self._cursor.push(carried)
        self._opened_at, self._carried = self._position + 1, len(outcome)

    def _rewind(self, position: int) -> None:
        self._position, self._mask = position, None
        if self._finished_at is not None and position <= self._finished_at:
            self._finished_at = None
        if self._opened_at is None or position < self._opened_at:
            self._opened_at, self._carried = None, 0
            while self._at_gate[2] > position:
                self._at_gate = self._at_gate[0]
            self._cursor.truncate(0)
        else:
            self._cursor.truncate(self._carried + position - self._opened_at)
        if self._budget:
            self._budget.rewind(position)
        if self._bans:  # later ones belong to text that is now gone
            self._bans = {at: banned for at, banned in self._bans.items() if at <= position}

    def _why_not(self, token_id: int) -> str:
        if not 0 <= token_id < self.vocab.size:
            return f"the ID is out of range for {self.vocab.size} logits"
        if self.is_finished:
            return "the sequence has already ended"
        if token_id in self.eos_ids:
            return "EOS is not allowed before the text is complete"
        if not self.vocab.is_used[token_id]:
            return "the ID is unused"
        if not self.vocab.is_text[token_id]:
            return "special tokens are not text"
        if token_id in self._bans.get(self._position, ()):
            return "the backend failed on it here"
        if self._budget and self._opened_at is not None and self._cursor.mask().allows(token_id):
            return f"the text could not then finish within {self._budget.limit} tokens"
        return "the grammar does not allow it here"

    def _rejection(self, token_id: int, reason: str) -> TokenRejected:
        token = self.vocab.tokens[token_id] if 0 <= token_id < len(self.vocab) else b""
        return TokenRejected(token_id, token, self._position, reason)
