"""The hook for transformers' `generate`."""

import inspect
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any

from vocabridge.constraint import Constraint
from vocabridge.engines.generation import Generation, restrict
from vocabridge.engines.history import Batch
from vocabridge.errors import Error, UsageError
from vocabridge.matcher import Matcher
from vocabridge.vocab.errors import require
from vocabridge.vocab.vocabulary import TokenIds, as_ids

transformers = require("transformers", "transformers")

_GENERATE = inspect.unwrap(transformers.GenerationMixin.generate).__code__


class ConstraintLogitsProcessor(transformers.LogitsProcessor):  # type: ignore[misc,name-defined]
    """Constrains `generate`: with one constraint for all prompts, or a list with one or None for each.

    It can be reused, by one `generate` call at a time. A row that fails is ended with EOS, and
    `generations(output)` tells which did.
    """

    supports_continuous_batching = False

    def __init__(
        self,
        constraint: Constraint | Sequence[Constraint | None],
        stop_ids: TokenIds = (),
        start_after: int | str | None = None,
    ) -> None:
        self._constraints = list(constraint) if isinstance(constraint, Sequence) else [constraint]
        if not self._constraints or not all(isinstance(each, Constraint | None) for each in self._constraints):
            raise UsageError("expected a Constraint, or a list with a Constraint or None for each prompt")
        self._stop_ids = as_ids(stop_ids, "stop_ids")
        self._start_after = start_after
        self._config: Any = None
        self._batch: Batch | None = None

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        ids = input_ids.cpu().numpy()
        config = _running_config()
        batch = self._batch if config is self._config else None
        if batch and not batch.follow(ids, max_new=1 if config is None else None):
            if config is not None:
                raise UsageError("the token IDs changed mid-run; an assistant must share the model's tokenizer")
            batch = None  # called by the user's own loop, where only the IDs can tell that a new run began
        if batch is None:
            self._config = config
            self._batch = batch = Batch(self._constraints, ids, self._new_matcher)
        # transformers goes on using the tensor it passed in, but only for these two features.
        if config is not None and (config.output_logits or config.prompt_lookup_num_tokens):
            scores = scores.clone()
        restrict(scores, batch.generations)
        return scores

    def generations(self, output: Any) -> list[Generation | None]:
        """For each sequence that the last `generate` returned, its `result()`, `error` and `text`.

        The output is needed because a processor is shown neither the last token nor which beams won.
        """
        ids = getattr(output, "sequences", output).cpu().numpy()
        if not self._batch or not self._batch.follow(ids):
            raise UsageError("pass the whole output of the last generate call, prompts included")
        generations = [generation and generation.fork() for generation in self._batch.generations]
        for generation in filter(None, generations):
            try:
                generation.result()
            except Error as error:
                generation.fail(error)
        return generations

    def _new_matcher(self, constraint: Constraint, prompt: Any) -> Matcher:
        # Whatever stops this run is an EOS here too, or it could cut the text short.
        eos = getattr(self._config, "eos_token_id", None)
        stops = [i for i in as_ids(() if eos is None else eos, "eos_token_id") if 0 <= i < constraint.vocab.size]
        return constraint.matcher((*self._stop_ids, *stops), self._start_after, prompt)


def _running_config() -> Any:
    """The generation config of the outermost `generate` call on the stack, if there is one.

    Each call makes its own, so this tells a new run from a continued one. Token IDs cannot: a new prompt may
    be the last output, or look like a draft that was taken back.
    """
    outermost = None
    frame: FrameType | None = sys._getframe(2)
    while frame:
        if frame.f_code is _GENERATE:
            outermost = frame
        frame = frame.f_back
    return outermost.f_locals["generation_config"] if outermost else None
