"""The hook for transformers' `generate`."""

import inspect
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vocabridge.constraint import Constraint
from vocabridge.decoding.markers import StartAfter
from vocabridge.engines.generation import Generation, restrict
from vocabridge.engines.history import Batch
from vocabridge.engines.hook import Options, check_internals, running
from vocabridge.errors import UsageError
from vocabridge.vocab.errors import require
from vocabridge.vocab.vocabulary import TokenIds, as_ids

transformers = require("transformers", "transformers")

_GENERATE = inspect.unwrap(transformers.GenerationMixin.generate).__code__
check_internals("transformers", _GENERATE, "self", "generation_config", "generation_mode", "prepared_stopping_criteria")

ONE_TOKEN_A_STEP = ("greedy_search", "sample")
_KEPT_ROWS = 1024  # of earlier runs, since a pipeline calls `generate` for each batch and returns only text


class ConstraintLogitsProcessor[T = Any](transformers.LogitsProcessor):  # type: ignore[misc,name-defined]
    """Constrains `generate`: with one constraint for all prompts, or a list with one or None for each.

    It can be reused, by one `generate` call at a time. A row that fails is ended with EOS, and
    `generations(output)` tells which did.
    """

    supports_continuous_batching = False

    def __init__(
        self,
        constraint: Constraint[T] | Sequence[Constraint[T] | None],
        stop_ids: TokenIds = (),
        start_after: StartAfter = None,
        finish_within: int | None = None,
    ) -> None:
        self._constraints = list(constraint) if isinstance(constraint, Sequence) else [constraint]
        if not self._constraints:
            raise UsageError("expected a Constraint, or a list with a Constraint or None for each prompt")
        self._options = Options(stop_ids, start_after, finish_within)
        self._run: Any = None
        self._batch: Batch | None = None
        self._seen_early = -1  # the length that the batch was brought to before the forward pass
        self._may_omit_prompts = False
        self._recent: deque[Generation[T] | None] = deque(maxlen=_KEPT_ROWS)
        self.passes = 0  # how often the latest run has called it

    def __repr__(self) -> str:
        kinds = [constraint and constraint.grammar.kind for constraint in self._constraints]
        return f"<{type(self).__name__} for {kinds}: {self.running_generations or 'not run yet'}>"

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        # Each call of `generate` makes its own objects, which tell a new run from a continued one. Token IDs
        # cannot: a new prompt may be the last output, or look like a draft that was taken back.
        call = running(_GENERATE)
        config = (call["generation_config"] or call["self"].generation_config) if call else None
        run = call.get("generate_arguments", config) if call else None
        batch = self._batch if run is self._run else None
        # Reading the IDs would wait for the device, where the mask can be found during the forward pass.
        is_current = batch and self._seen_early == input_ids.shape[1]
        if batch and not is_current and not batch.follow(_on_host(input_ids), max_new=None if call else 1):
            if call:
                raise UsageError("the token IDs changed mid-run; an assistant must share the model's tokenizer")
            batch = None
        if batch is None:
            if input_ids.shape[1] == 1 and getattr(config, "forced_bos_token_id", None) is not None:
                return scores  # the forced token belongs to the prompt
            batch = self._start(_on_host(input_ids), call, config)
            self._run = run
        self.passes += 1
        # transformers goes on using the tensor it passed in, but only for these two features.
        if config is not None and (config.output_logits or config.prompt_lookup_num_tokens):
            scores = scores.clone()
        restrict(scores, batch.generations)
        return scores

    @property
    def running_generations(self) -> list[Generation[T] | None]:
        """One for each row, up to the last token that the processor has seen."""
        return self._batch.generations if self._batch else []

    def partial(self, row: int = 0) -> Any:
        """A row's value so far."""
        generation = self._batch.generations[row] if self._batch else None
        return generation.partial() if generation else None

    def generations(self, output: Any) -> list[Generation[T] | None]:
        """For each sequence that the last `generate` or a pipeline returned, its `result()`, `error` and `text`."""
        if not self._batch:
            raise UsageError("this processor was not called, so the output is unconstrained; a paged cache drops it")
        sequences = output["sequences"] if isinstance(output, dict) and "sequences" in output else output
        found = self._of_ids(self._batch, sequences) if hasattr(sequences, "cpu") else self._of_pipeline(output)
        generations = [generation and generation.fork() for generation in found]
        for generation in filter(None, generations):
            generation.close()
        return generations

    def _of_ids(self, batch: Batch, sequences: Any) -> list[Generation[T] | None]:
        ids = _on_host(sequences)
        if not batch.follow(ids):
            prompts = batch.prompts[np.arange(len(ids)) * len(batch.prompts) // len(ids)]
            if not (self._may_omit_prompts and batch.follow(np.hstack([prompts, ids]))):
                raise UsageError("pass the whole output of the last generate call, prompts included")
        return batch.generations

    def _of_pipeline(self, output: Any) -> list[Generation[T] | None]:
        groups = output if isinstance(output, list) else [output]
        count = sum(len(group) if isinstance(group, list) else 1 for group in groups)
        if not 0 < count <= len(self._recent):
            raise UsageError(
                f"a pipeline's results are known for its last {_KEPT_ROWS} texts, and not with beams or drafts"
            )
        return list(self._recent)[-count:]

    def _start(self, prompts: Any, call: Mapping[str, Any] | None, config: Any) -> Batch:
        samples = max(config.num_beams or 1, config.num_return_sequences or 1) if config else None
        if samples and len(self._constraints) not in (1, len(prompts) // samples):
            raise UsageError(
                f"got {len(self._constraints)} constraints for {len(prompts) // samples} prompts; pass one a prompt, "
                "and give a pipeline a batch_size that holds them all"
            )
        eos = getattr(config, "eos_token_id", None)
        stops = as_ids(() if eos is None else eos, "eos_token_id")
        self._batch = batch = Batch(self._constraints, prompts, self._options, stops)
        self._seen_early, self.passes = -1, 0
        self._may_omit_prompts = bool(call and call["self"].config.is_encoder_decoder)  # as Whisper does
        for generation in filter(None, batch.generations):
            generation.pad_id = getattr(config, "pad_token_id", None)
        if call and call.get("generation_mode") in ONE_TOKEN_A_STEP and "prepared_stopping_criteria" in call:
            call["prepared_stopping_criteria"].insert(0, self._see_last_token)  # which no processor is shown
            self._recent += batch.generations
        else:
            self._recent.clear()
        return batch

    def _see_last_token(self, input_ids: Any, scores: Any, **_: Any) -> bool:
        if self._batch and self._batch.follow(_on_host(input_ids)):
            self._seen_early = input_ids.shape[1]
        return False


def _on_host(ids: Any) -> Any:
    return (ids if ids.is_cpu else ids.cpu()).numpy()
