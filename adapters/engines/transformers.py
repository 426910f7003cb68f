"""The hook for transformers' `generate`."""

import inspect
from collections.abc import Sequence
from typing import Any, Generic

from vocabridge.constraint import Constraint
from vocabridge.decoding.markers import StartAfter
from vocabridge.engines.generation import Generation, restrict
from vocabridge.engines.history import Batch
from vocabridge.engines.hook import Options, running
from vocabridge.errors import UsageError
from vocabridge.grammar import T
from vocabridge.vocab.errors import require
from vocabridge.vocab.vocabulary import TokenIds, as_ids

transformers = require("transformers", "transformers")

_GENERATE = inspect.unwrap(transformers.GenerationMixin.generate).__code__


class ConstraintLogitsProcessor(transformers.LogitsProcessor, Generic[T]):  # type: ignore[misc,name-defined]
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
    ) -> None:
        self._constraints = list(constraint) if isinstance(constraint, Sequence) else [constraint]
        if not self._constraints:
            raise UsageError("expected a Constraint, or a list with a Constraint or None for each prompt")
        self._options = Options(stop_ids, start_after)
        self._config: Any = None
        self._batch: Batch | None = None

    def __repr__(self) -> str:
        kinds = [constraint and constraint.grammar.kind for constraint in self._constraints]
        return f"<{type(self).__name__} for {kinds}: {self._batch.generations if self._batch else 'not run yet'}>"

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        ids = (input_ids if input_ids.is_cpu else input_ids.cpu()).numpy()
        # Each call of `generate` makes its own config, which tells a new run from a continued one. Token IDs
        # cannot: a new prompt may be the last output, or look like a draft that was taken back.
        call = running(_GENERATE)
        config = call["generation_config"] if call else None
        batch = self._batch if config is self._config else None
        if batch and not batch.follow(ids, max_new=None if call else 1):
            if call:
                raise UsageError("the token IDs changed mid-run; an assistant must share the model's tokenizer")
            batch = None
        if batch is None:
            eos = getattr(config, "eos_token_id", None)
            stops = as_ids(() if eos is None else eos, "eos_token_id")
            self._batch = batch = Batch(self._constraints, ids, self._options, stops)
            self._config = config
        # transformers goes on using the tensor it passed in, but only for these two features.
        if config is not None and (config.output_logits or config.prompt_lookup_num_tokens):
            scores = scores.clone()
        restrict(scores, batch.generations)
        return scores

    def partial(self, row: int = 0) -> Any:
        """A row's value so far, up to the last token that the processor has seen."""
        generation = self._batch.generations[row] if self._batch else None
        return generation.partial() if generation else None

    def generations(self, output: Any) -> list[Generation[T] | None]:
        """For each sequence that the last `generate` returned, its `result()`, `error` and `text`.

        The output is needed because a processor is shown neither the last token nor which beams won.
        """
        ids = getattr(output, "sequences", output).cpu().numpy()
        if not self._batch or not self._batch.follow(ids):
            raise UsageError("pass the whole output of the last generate call, prompts included")
        generations = [generation and generation.fork() for generation in self._batch.generations]
        for generation in filter(None, generations):
            generation.close()
        return generations
