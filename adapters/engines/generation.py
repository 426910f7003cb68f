"""One sequence inside an engine. Hooks must never raise, so a failure here ends just this sequence."""

from collections.abc import Sequence
from copy import copy
from typing import Any

from vocabridge.decoding.logits import mask_rows
from vocabridge.errors import Error, GenerationError
from vocabridge.masks import Mask, Masks, allowed_ids
from vocabridge.matcher import Matcher

# Finite even in float16, so it can be sampled, yet so low that a failed beam loses to any other.
_FAILED_SCORE = -1e4


class Generation[T = Any]:
    """A matcher that records its first error instead of raising it, and from then on allows only EOS."""

    def __init__(self, matcher: Matcher[T]) -> None:
        self.matcher = matcher
        self.error: Error | None = None
        self.prefers_eos = False  # end at the first complete match, even if more could follow
        self.pad_id: int | None = None  # what the engine writes in a row that it has stopped by itself
        self.passes = 0  # of the model, where a `generate` of ours ran it
        self.last_token: int | None = None
        self._surplus = 0  # tokens that the engine reported after the sequence had ended or failed

    def __repr__(self) -> str:
        failure = f", failed with {self.error!r:.200}" if self.error else ""
        return f"<Generation: {self.matcher!r}{failure}>"

    @property
    def text(self) -> str:
        return self.matcher.text

    @property
    def length(self) -> int:
        """How many tokens the engine has reported."""
        return self.matcher.position + self._surplus

    @property
    def tokens(self) -> int:
        """How many tokens it took, EOS included."""
        return self.matcher.position

    @property
    def was_shortened(self) -> bool:
        return self.matcher.was_shortened

    @property
    def has_ended(self) -> bool:
        return self.error is not None or self.matcher.is_finished

    @property
    def must_end(self) -> bool:
        """Whether only EOS can come next."""
        if self.has_ended or not self.matcher.can_stop:
            return self.has_ended
        return self.packed_mask() == self.matcher.eos_mask.to_bytes()

    def result(self) -> T:
        """The parsed value. Raises the error if the sequence failed, or `GenerationError` if it was cut off."""
        if self.error:
            raise self.error
        return self.matcher.result()

    def partial(self) -> Any:
        """The value so far."""
        return self.matcher.partial()

    def draft(self, limit: int) -> list[int]:
        return [] if self.has_ended or self._surplus else self.matcher.draft(limit)

    def feed(self, token_id: int) -> None:
        self.last_token = token_id
        if not (self.error or self.matcher.is_finished):
            try:
                self.matcher.accept_token(token_id)
                return
            except Error as error:
                self.error = None if token_id == self.pad_id else error
        self._surplus += 1

    def rollback(self, count: int) -> None:
        """Forget the last tokens. An error goes with them, and so does one found at the new end."""
        self.matcher.rollback(max(0, count - self._surplus))
        self._surplus = max(0, self._surplus - count)
        if not self._surplus:
            self.error = None

    def fail(self, error: Error) -> None:
        self.error = self.error or error

    def close(self) -> None:
        """The engine is done, so incomplete text is a failure."""
        try:
            self.matcher.check_complete()  # parsing is left to `result`, as it may call the user's functions
        except Error as error:
            self.fail(error)

    def feed_healed(self, original_id: int, healed_id: int) -> None:
        """Account for the text that token healing added to the prompt's last token, unseen by any mask."""
        vocab = self.matcher.vocab
        added = b"" if healed_id == original_id else vocab[healed_id].removeprefix(vocab[original_id])
        ids = vocab.spell(added)
        if ids is None or self.matcher.validate(ids) < len(ids):
            self.fail(GenerationError(f"token healing wrote {added!r} past the grammar; turn token_healing off"))
        for token_id in ids or ():
            self.feed(token_id)

    def fork(self) -> "Generation[T]":
        fork = copy(self)
        fork.matcher = self.matcher.fork()
        return fork

    def packed_mask(self) -> bytes:
        """Never empty."""
        return self.shared_mask().to_bytes()

    def shared_mask(self) -> Mask:
        if not (self.error or self._surplus):
            try:
                if not (self.prefers_eos and self.matcher.can_stop):
                    return self.matcher.shared_mask()
            except Error as error:
                self.error = error
        return self._ending_mask()

    def _ending_mask(self) -> Mask:
        eos_ids = self.matcher.eos_ids
        if self._surplus < 2:
            return self.matcher.eos_mask
        # The engine does not stop at the EOS that the model prefers, so each of them is offered in turn.
        return self.matcher.vocab.owned(Masks).only([eos_ids[self._surplus % len(eos_ids)]])

    def rescue(self) -> list[int]:
        """The EOS tokens to allow when something else has banned all that fit. Incomplete text has then failed."""
        if not self.has_ended and not self.matcher.can_stop:
            self.fail(
                GenerationError(f"other sampling settings banned every token that fits after {self.text[-80:]!r}")
            )
        return list(allowed_ids(self._ending_mask().to_bytes()).tolist())


def restrict(logits: Any, generations: Sequence[Generation | None]) -> None:
    """Mask each row of logits. One that would hold only -inf, and so sample junk, gets its EOS back."""
    masks = [generation.shared_mask() if generation else None for generation in generations]
    emptied = mask_rows(logits, masks, find_empty=True)
    for row, generation in enumerate(generations):
        if generation and (generation.error or row in emptied):
            eos_ids = [eos_id for eos_id in generation.rescue() if eos_id < logits.shape[-1]]
            (logits[row] if logits.ndim > 1 else logits)[eos_ids] = _FAILED_SCORE if generation.error else 0.0
