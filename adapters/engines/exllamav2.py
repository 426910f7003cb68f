"""The filter for ExLlamaV2's dynamic, streaming and base generators.

They tell a filter nothing of stop tokens, the prompt, healing or banned strings, so it reads those from the
call that starts it.
"""

import inspect
import threading
from collections.abc import Iterable, Sequence
from collections.abc import Set as AbstractSet
from copy import copy
from functools import partial
from typing import Any
from weakref import ref

from vocabridge.constraint import Constraint
from vocabridge.decoding.logits import mask_rows
from vocabridge.decoding.markers import StartAfter
from vocabridge.engines.generation import Generation, restrict
from vocabridge.engines.hook import Hook, Run, check_internals, is_over, running, shared_filter_error
from vocabridge.errors import GenerationError, UsageError
from vocabridge.masks import Masks, allowed_ids
from vocabridge.vocab.errors import require
from vocabridge.vocab.vocabulary import TokenIds

generators = require("exllamav2.generator", "exllamav2")
ExLlamaV2Filter = require("exllamav2.generator.filters", "exllamav2").ExLlamaV2Filter

_DYNAMIC = inspect.unwrap(generators.ExLlamaV2DynamicJob.receive_logits).__code__
_STREAMING = inspect.unwrap(generators.ExLlamaV2StreamingGenerator._stream).__code__
_BASE = inspect.unwrap(generators.ExLlamaV2BaseGenerator.generate_simple).__code__
check_internals("ExLlamaV2", _STREAMING, "last_token")
check_internals("ExLlamaV2", _BASE, "stop_token", "unhealed_token", "batch_eos")
_beginning = threading.Lock()  # jobs begin on sampling threads, and two that share a filter must see each other


class ConstraintFilter[T = Any](Hook[T], ExLlamaV2Filter):  # type: ignore[misc,valid-type]
    """Constrains one job at a time, and ends it when its text is complete or it fails, which sets `error`."""

    def __init__(
        self,
        constraint: Constraint[T],
        tokenizer: Any,
        stop_ids: TokenIds = (),
        start_after: StartAfter = None,
        finish_within: int | None = None,
    ) -> None:
        ExLlamaV2Filter.__init__(self, None, tokenizer)
        Hook.__init__(self, constraint, stop_ids, start_after, finish_within)
        self._job: Any = None
        self._stream: Any = None  # a streaming generator
        self._settings: Any = None  # of a streaming or base generator
        self._unhealed_ids: Sequence[int] = ()  # what may come in place of the prompt's last token

    def clone(self, c: Any = None) -> "ConstraintFilter[T]":
        self.background_drop()
        clone: ConstraintFilter[T] = copy(self) if c is None else c
        clone.__dict__ = self.__dict__.copy()
        clone.generation, clone._job = self.generation.fork(), None
        return clone

    def begin(self, prefix_str: str | list[str] | None = None) -> None:
        self._unhealed_ids = ()
        self._stream = self._settings = self._run = None
        if call := running(_DYNAMIC):
            with _beginning:
                self._begin_job(call["self"])
        elif call := running(_STREAMING):
            generator = call["self"]
            if generator.banned_strings:
                raise UsageError("banned_strings rewind the text but not its filters; put them in the grammar")
            self._stream, self._settings = generator, generator.settings
            self._begin_stream(generator, generator.stop_tokens, call.get("last_token"))
        elif call := running(_BASE):
            stops = [] if call["stop_token"] is None else [call["stop_token"]]
            self._settings, self._run = call["gen_settings"], ref(Run.of(call))
            self._begin_stream(call["self"], stops, call["unhealed_token"])
        else:
            self._job, self.generation = None, self._options.start_or_fail(self.constraint)
            if prefix := "".join(prefix_str or ""):
                self._unhealed_ids = self.constraint.vocab.ids_for(prefix.encode())
        if call:  # the sampler honours this only on the list path, and only for one EOS
            self.generation.prefers_eos = call.get("filter_prefer_eos") or getattr(
                call["self"], "filter_prefer_eos", False
            )

    def feed(self, token: Any) -> None:
        token_id = token if isinstance(token, int) else token.item()
        if self._unhealed_ids:
            if token_id not in self._unhealed_ids:
                self.generation.fail(GenerationError("token healing changed the prompt; turn token_healing off"))
            self._unhealed_ids = ()
            return
        # The base generator writes padding over its stop token before it feeds it.
        if token_id == self.tokenizer.pad_token_id and (call := running(_BASE)) and call["batch_eos"][0]:
            token_id = call["stop_token"]
        self.generation.feed(token_id)
        if self._stream and self._is_only_eos_left_and_banned():
            self._stream.settings = copy(self._settings)  # for the one step that is left
            self._stream.settings.token_bias = None

    def use_background_worker(self) -> bool:
        return True

    def can_mask_logits(self) -> bool:
        # Without a job to give stop tokens to, only the list path can end the text.
        return self._job is not None or not self.generation.must_end

    def get_next(self, mask: bool = False) -> Any:
        # The generator may have queued one kind of preparation and now ask for the other.
        self.background_drop()
        return True if mask else self.next()

    def background_prepare_logit_mask(self, pool: Any) -> None:
        self.background_drop()  # the base class would stop every job if two of them shared this filter
        super().background_prepare_logit_mask(pool)

    background_next = background_prepare_logit_mask

    def prepare_logit_mask(self) -> bool:
        self.generation.shared_mask()
        return True

    def mask_logits(self, logits: Any) -> Any:
        if self._unhealed_ids:
            mask_rows(logits, [self.constraint.vocab.owned(Masks).only(self._unhealed_ids)], find_empty=False)
        else:
            restrict(logits, [self.generation])
        return logits

    def next(self) -> tuple[set[int], set[int]]:
        ids = self._unhealed_ids or allowed_ids(self.generation.packed_mask()).tolist()
        if self._is_only_eos_left_and_banned():
            ids = ids[:1]  # the sampler takes a lone token without a look at its logit
        end_ids = () if self._unhealed_ids else self.generation.matcher.eos_ids
        return _NeverEmpty(ids, self.generation), set(end_ids)

    def draft(self, limit: int) -> list[int]:
        self.background_drop()  # a worker thread may be using the matcher
        return self.generation.draft(limit)

    def _is_only_eos_left_and_banned(self) -> bool:
        """On the list path no filter can restore a logit, and the sampler would write junk."""
        bias = self._settings and self._settings.token_bias
        if bias is None or not self.generation.must_end:
            return False
        return bool(bias.flatten()[list(self.generation.matcher.eos_ids)].isneginf().all())

    def _has_engine_stopped(self) -> bool:
        return is_over(self._job) or super()._has_engine_stopped()

    def _begin_job(self, job: Any) -> None:
        previous_job, self._job = self._job, job
        prompt = job.sequences[0].sequence_ids.torch()[0].numpy()
        self.generation = self._options.start_or_fail(self.constraint, prompt, job.stop_tokens)
        job.stop_tokens.update(self.generation.matcher.eos_ids)  # a job has none by default
        job.generator.iterate_ngram_gen = partial(_with_our_drafts, job.generator)  # used under `use_ngram_draft`
        if error := shared_filter_error(previous_job, job):
            self.generation.fail(error)
        elif job.prefix_token is not None:
            self.generation.feed_healed(job.prefix_token[0].item(), int(prompt[-1]))

    def _begin_stream(self, generator: Any, stops: Iterable[int], unhealed: Any) -> None:
        # These generators let the filter mask the healed token, so it is held to what the prompt had.
        self._unhealed_ids = () if unhealed is None else [unhealed[0].item()]
        prompt = [*generator.sequence_ids[0].tolist(), *self._unhealed_ids]
        self._job, self.generation = None, self._options.start_or_fail(self.constraint, prompt, stops)


def _with_our_drafts(generator: Any, results: list[Any]) -> Any:
    """The generator's own n-gram drafts, with the start of each row replaced where a job's filter has a guess."""
    drafts = type(generator).iterate_ngram_gen(generator, results)
    for row, job in enumerate(job for job in generator.active_jobs if job.is_prefill_done()):
        for each in job.filters or ():
            if isinstance(each, ConstraintFilter) and each._job is job and (ids := each.draft(drafts.shape[1])):
                drafts[row, : len(ids)] = drafts.new_tensor(ids)
    return drafts


class _NeverEmpty(set[int]):
    """The sampler intersects the sets of stacked filters, and an empty result would stop every job."""

    def __init__(self, ids: Iterable[int], generation: Generation) -> None:
        super().__init__(ids)
        self._generation = generation

    def __and__(self, other: AbstractSet[object]) -> "_NeverEmpty":
        return _NeverEmpty(self.intersection(other) or self._generation.rescue(), self._generation)

    __rand__ = __and__  # type: ignore[assignment]
