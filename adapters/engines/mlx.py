"""The logits processor for mlx-lm."""

from collections import OrderedDict
from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary, ref

import numpy as np

from vocabridge.constraint import Constraint
from vocabridge.decoding.markers import StartAfter
from vocabridge.engines.generation import Generation, restrict
from vocabridge.engines.hook import Hook, Run, check_internals, running
from vocabridge.errors import UsageError
from vocabridge.vocab.errors import require
from vocabridge.vocab.vocabulary import TokenIds

mx = require("mlx.core", "mlx")
generating = require("mlx_lm.generate", "mlx")

_PLAIN, _SPECULATIVE = generating.generate_step.__code__, generating.speculative_generate_step.__code__
check_internals("mlx-lm", _SPECULATIVE, "prompt")

_KEPT_HISTORIES = 4096


class ConstraintLogitsProcessor[T = Any](Hook[T]):
    """Constrains each sequence that it is shown, so a batch can share one. A failure ends that sequence with EOS."""

    def __init__(
        self,
        constraint: Constraint[T],
        stop_ids: TokenIds = (),
        start_after: StartAfter = None,
        finish_within: int | None = None,
    ) -> None:
        super().__init__(constraint, stop_ids, start_after, finish_within)
        self._histories: WeakKeyDictionary[object, OrderedDict[int, Generation[T]]] = WeakKeyDictionary()  # by run
        self._knows_the_output = True

    def __call__(self, tokens: Any, logits: Any) -> Any:
        speculative = running(_SPECULATIVE)
        call = speculative or running(_PLAIN)
        run = Run.of(call) if call else None  # a batch has none
        self._run = ref(run) if run else None
        self._knows_the_output = call is not None and speculative is None
        by_history = self._histories.setdefault(run or self, OrderedDict())
        ids = np.array(tokens, np.int32)
        before = by_history.get(hash(ids[:-1].tobytes()))
        if before is None:  # a speculative run shows only the end of its prompt
            prompt = speculative["prompt"] if speculative else ids
            self.generation = self._options.start_or_fail(self.constraint, prompt.tolist())
        else:
            self.generation = before.fork()
            self.generation.feed(int(ids[-1]))
        by_history[hash(ids.tobytes())] = self.generation
        if len(by_history) > (1 if self._knows_the_output else _KEPT_HISTORIES):
            by_history.popitem(last=False)
        scores = np.array(logits.astype(mx.float32))
        restrict(scores, [self.generation])
        return mx.array(scores).astype(logits.dtype)

    def generation_of(self, prompt: list[int], tokens: Iterable[int]) -> Generation[T]:
        """The `result()`, `error` and `text` of the tokens that were generated after a prompt."""
        generation = self._options.start_or_fail(self.constraint, prompt)
        for token_id in tokens:
            generation.feed(token_id)
        generation.close()
        return generation

    def _outcome(self) -> Generation[T]:
        if not self._knows_the_output:
            raise UsageError("with a batch or a draft model, ask generation_of(prompt, tokens) instead")
        return super()._outcome()
