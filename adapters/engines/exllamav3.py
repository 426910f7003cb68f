"""The filter for ExLlamaV3's generators."""

from functools import partial
from typing import Any

from vocabridge.constraint import Constraint
from vocabridge.decoding.markers import StartAfter
from vocabridge.engines.hook import Hook, is_over, shared_filter_error
from vocabridge.errors import UsageError
from vocabridge.vocab.errors import require
from vocabridge.vocab.vocabulary import TokenIds

Filter = require("exllamav3.generator.filter", "exllamav3").Filter
torch = require("torch", "exllamav3")


def _as_tensor(packed: bytes) -> Any:
    """Shared between jobs, which only copy from it."""
    return torch.frombuffer(bytearray(packed), dtype=torch.int32)[None]


class ConstraintFilter[T = Any](Hook[T], Filter):  # type: ignore[misc,valid-type]
    """Constrains one job at a time. It never raises inside the generator: a failure ends the job and sets `error`.

    With `trigger_token`, the filter waits for that token, which may never come. With `eos_after_completed=False`,
    the job goes on freely once the text is complete.
    """

    def __init__(
        self,
        constraint: Constraint[T],
        tokenizer: Any,
        trigger_token: int | None = None,
        eos_after_completed: bool = True,
        stop_ids: TokenIds = (),
        start_after: StartAfter = None,
        finish_within: int | None = None,
    ) -> None:
        Filter.__init__(self, tokenizer, trigger_token, None, eos_after_completed)
        Hook.__init__(self, constraint, stop_ids, start_after, finish_within)
        self._prompt: Any = ()
        self._healing = False
        self._refusal: UsageError | None = None

    def attach(self, job: Any) -> None:
        self._refusal = shared_filter_error(self.job, job)
        super().attach(job)
        self._prompt = job.sequences[0].sequence_ids.torch()[0].numpy().copy()
        self._healing = job.new_tokens < 0 and self.trigger_token is None
        job.get_ngram_draft = partial(self._draft, job)  # asked for if the generator has `ngram_match_min`

    def reset(self) -> None:
        stops = self.job.stop_tokens if self.job else ()
        self.generation = self._options.start_or_fail(self.constraint, self._prompt, stops)
        if self._refusal:
            self.generation.fail(self._refusal)

    def get_next_logit_mask(self) -> Any:
        if self._healing and self.job.new_tokens >= 0:
            self._healing = False
            healed_id = self.job.sequences[0].sequence_ids.torch()[0, -1].item()
            self.generation.feed_healed(self.job.prefix_token.item(), healed_id)
        mask = self.generation.shared_mask()
        return torch.from_numpy(mask.to_array()[None]) if mask.more else mask.bitmap.form(_as_tensor)

    def feed(self, token: int) -> bool:
        # A completed filter is switched off, so a failure must end the job whatever `eos_after_completed` says.
        return bool(super().feed(token)) or self.generation.has_ended

    def accept_token(self, token: int) -> None:
        self.generation.feed(token)

    def is_completed(self) -> bool:
        # A filter that two jobs share stays on, so that it ends them both.
        return self.generation.must_end and not self._refusal

    def rollback_tokens(self, num_tokens: int) -> bool:
        self.generation.rollback(num_tokens)
        return True

    def _draft(self, job: Any, limit: int) -> Any:
        ids = self.generation.draft(limit) if self.is_active and self.job is job and not self._healing else []
        return torch.tensor([ids]) if ids else type(job).get_ngram_draft(job, limit)

    def _has_engine_stopped(self) -> bool:
        return self.is_active and is_over(self.job)
