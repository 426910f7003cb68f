"""The hook for llama-cpp-python, and a call that drives it to an exact result."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vocabridge as vb
from vocabridge.constraint import Constraint
from vocabridge.decoding.markers import StartAfter
from vocabridge.engines.generation import Generation, restrict
from vocabridge.engines.history import Batch
from vocabridge.engines.hook import Hook, Options, running
from vocabridge.errors import GenerationError, UsageError
from vocabridge.grammar import T
from vocabridge.vocab.errors import require
from vocabridge.vocab.vocabulary import TokenIds

_GENERATE = inspect.unwrap(require("llama_cpp", "llamacpp").Llama.generate).__code__


class ConstraintLogitsProcessor(Hook[T]):
    """Constrains one completion at a time. A failure ends it with EOS and sets `error`.

    Pass it as `logits_processor` itself. Inside a `LogitsProcessorList` it works too, but llama-cpp-python
    throws that list away when `logit_bias` is given.
    """

    def __init__(self, constraint: Constraint[T], stop_ids: TokenIds = (), start_after: StartAfter = None) -> None:
        super().__init__(constraint, stop_ids, start_after)
        self._sampler: Any = None
        self._batch: Batch | None = None

    def __call__(self, input_ids: NDArray[Any], scores: NDArray[Any]) -> NDArray[Any]:
        try:
            self._follow(input_ids)
        except Exception as error:  # llama.cpp would swallow it and go on unconstrained
            self.generation.fail(GenerationError(f"cannot follow the generation: {error!r}"))
        restrict(scores, [self.generation])
        return scores

    def __iter__(self) -> Iterator["ConstraintLogitsProcessor"]:
        yield self

    def extend(self, processors: Iterable[Any]) -> list[Any]:
        """llama-cpp-python replaces its processors with what this returns, which for a list is None."""
        return [*processors, self]

    def _follow(self, input_ids: NDArray[Any]) -> None:
        # Each run has its own sampler, and only the run knows where its unverified drafts begin.
        call = running(_GENERATE)
        sampler = call["self"]._sampler if call else None
        ids = input_ids[None, : call["sample_idx"] + 1 if call else None]
        if not (self._batch and sampler is self._sampler and self._batch.follow(ids, None if call else 1)):
            stops = vb.load_vocabulary(call["self"]).eos_ids if call else ()
            self._sampler, self._batch = sampler, Batch([self.constraint], ids, self._options, stops)
        [generation] = self._batch.generations
        assert generation
        self.generation = generation


def generate(
    llm: Any,
    constraint: Constraint[T],
    prompt: str | list[int] | list[dict[str, Any]],
    max_tokens: int | None = None,
    logit_bias: Mapping[int, float] | None = None,
    stop_ids: TokenIds = (),
    start_after: StartAfter = None,
    **sampling: Any,
) -> Generation[T]:
    """Complete a text, token IDs or chat messages. `sampling` goes to `Llama.generate`: `temp`, `top_p` and so on.

    Unlike a completion's text, the returned one keeps tokens of over 32 bytes.
    """
    if isinstance(prompt, str):
        ids: list[Any] = vb.encode_prompt(llm, prompt)
    else:
        ids = vb.encode_chat(llm, prompt) if prompt and isinstance(prompt[0], Mapping) else prompt
    room = llm.n_ctx() - len(ids)
    if not ids or room <= 0 or (max_tokens is not None and max_tokens <= 0):
        raise UsageError(f"nothing to generate: {len(ids)} prompt tokens, n_ctx={llm.n_ctx()}, {max_tokens=}")
    bias = dict(logit_bias or {})
    if stray := [token_id for token_id in bias if not 0 <= token_id < llm.n_vocab()]:
        raise UsageError(f"logit_bias names {stray}, which are out of range for {llm.n_vocab()} logits")
    biased_ids, biases = np.fromiter(bias, np.intp), np.fromiter(bias.values(), np.float32)
    generation = Options(stop_ids, start_after).start(constraint, ids, vb.load_vocabulary(llm).eos_ids)

    def constrain(input_ids: NDArray[Any], scores: NDArray[Any]) -> NDArray[Any]:
        scores[biased_ids] += biases
        restrict(scores, [generation])
        return scores

    tokens = llm.generate(ids, logits_processor=[*sampling.pop("logits_processor", ()), constrain], **sampling)
    for token_id in islice(tokens, min(room, max_tokens or room)):
        generation.feed(token_id)
        if generation.has_ended:
            break
    generation.close()
    return generation
