"""The hook for llama-cpp-python, and a call that drives it to an exact result."""

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import ref

import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypeForm

import vocabridge as vb
from vocabridge.constraint import Constraint
from vocabridge.decoding.markers import StartAfter
from vocabridge.engines.generation import Generation, restrict
from vocabridge.engines.history import Batch
from vocabridge.engines.hook import Hook, Options, Run, check_internals, running
from vocabridge.engines.runs import MAX_DRAFT, OnToken, Prompt, as_constraint, prompt_ids, run_to_the_end, token_limits
from vocabridge.errors import Error, GenerationError, UsageError
from vocabridge.grammar import Grammar
from vocabridge.vocab.errors import require
from vocabridge.vocab.vocabulary import TokenIds

llama_cpp = require("llama_cpp", "llamacpp")

_GENERATE = inspect.unwrap(llama_cpp.Llama.generate).__code__
_COMPLETE = inspect.unwrap(llama_cpp.Llama._create_completion).__code__
check_internals("llama-cpp-python", _GENERATE, "self", "sample_idx")
check_internals("llama-cpp-python", _COMPLETE, "completion_tokens", "max_tokens")


class ConstraintLogitsProcessor[T = Any](Hook[T]):
    """Constrains one completion at a time. A failure ends it with EOS and sets `error`.

    Pass it as `logits_processor` itself. Inside a `LogitsProcessorList` it works too, but llama-cpp-python
    throws that list away when `logit_bias` is given.
    """

    def __init__(
        self,
        constraint: Constraint[T],
        stop_ids: TokenIds = (),
        start_after: StartAfter = None,
        finish_within: int | None = None,
    ) -> None:
        super().__init__(constraint, stop_ids, start_after, finish_within)
        self._batch: Batch | None = None
        self._completion: _Completion | None = None

    def __call__(self, input_ids: NDArray[Any], scores: NDArray[Any]) -> NDArray[Any]:
        try:
            self._follow(input_ids)
        except Exception as error:  # llama.cpp would swallow it and go on unconstrained
            cause = error if isinstance(error, Error) else GenerationError(f"cannot follow the generation: {error!r}")
            self.generation = self._options.failed(self.constraint, cause)
        restrict(scores, [self.generation])
        return scores

    def __iter__(self) -> Iterator["ConstraintLogitsProcessor"]:
        yield self

    def extend(self, processors: Iterable[Any]) -> list[Any]:
        """llama-cpp-python replaces its processors with what this returns, which for a list is None."""
        return [*processors, self]

    def _follow(self, input_ids: NDArray[Any]) -> None:
        call = running(_GENERATE)
        run = ref(Run.of(call)) if call else None
        ids = input_ids[None, : call["sample_idx"] + 1 if call else None]  # unverified drafts may follow
        if not (self._batch and run == self._run and self._batch.follow(ids, None if call else 1)):
            self._run, self._batch, self._completion = run, None, _Completion.running()
            stops = vb.load_vocabulary(call["self"]).eos_ids if call else ()
            self._batch = Batch([self.constraint], ids, self._options, stops)
        [generation] = self._batch.generations
        assert generation
        self.generation = generation

    def _unreported_tokens(self) -> Sequence[int]:
        """The last token of a completion that reached `max_tokens`. Any other ends with EOS or a stop string."""
        completion = self._completion
        if completion is None or len(completion.tokens) < completion.limit:
            return ()
        return completion.tokens[completion.start + self.generation.length :]


class _Completion(NamedTuple):
    tokens: list[int]  # llama-cpp-python's own list, which grows
    start: int  # it begins with BOS if the prompt is empty
    limit: int

    @classmethod
    def running(cls) -> "_Completion | None":
        call = running(_COMPLETE)
        return cls(call["completion_tokens"], len(call["completion_tokens"]), call["max_tokens"]) if call else None


def generate[T](
    llm: Any,
    constraint: Constraint[T] | Grammar[T] | TypeForm[T] | Mapping[str, Any],
    prompt: Prompt,
    max_tokens: int | None = None,
    logit_bias: Mapping[int, float] | None = None,
    stop_ids: TokenIds = (),
    start_after: StartAfter = None,
    finish_within: int | None = None,
    draft: bool = True,
    on_token: OnToken | None = None,
    **sampling: Any,
) -> Generation[T]:
    """Complete a text, token IDs or chat messages. `sampling` goes to `Llama.generate`: `temp`, `top_p` and so on.

    `constraint` may also be a `Grammar`, a schema or a Python type. `on_token` gets the generation after each token.
    Unlike a completion's text, the returned one keeps tokens of over 32 bytes.
    """
    ids = prompt_ids(llm, prompt)
    limit, budget = token_limits(max_tokens, finish_within, llm.n_ctx() - len(ids))
    bias = dict(logit_bias or {})
    if stray := [token_id for token_id in bias if not 0 <= token_id < llm.n_vocab()]:
        raise UsageError(f"logit_bias names {stray}, which are out of range for {llm.n_vocab()} logits")
    biased_ids, biases = np.fromiter(bias, np.intp), np.fromiter(bias.values(), np.float32)
    generation = Options(stop_ids, start_after, budget).start(
        as_constraint(constraint, llm), ids, vb.load_vocabulary(llm).eos_ids
    )

    def constrain(input_ids: NDArray[Any], scores: NDArray[Any]) -> NDArray[Any]:
        scores[biased_ids] += biases
        restrict(scores, [generation])
        return scores

    tokens = llm.generate(ids, logits_processor=[*sampling.pop("logits_processor", ()), constrain], **sampling)
    is_hybrid = getattr(llama_cpp, "llama_model_is_hybrid", lambda _: True)  # any may be, where a release cannot tell
    is_recurrent = llama_cpp.llama_model_is_recurrent(llm.model) or is_hybrid(llm.model)
    needs_its_own_loop = (
        llm.draft_model or sampling.get("stopping_criteria") or llm._logits_all or llm.n_batch <= MAX_DRAFT
    )
    steps = _Steps(llm, tokens, may_take_over=draft and not is_recurrent and not needs_its_own_loop)
    with suppress(StopIteration):  # from a stopping criterion
        run_to_the_end(generation, steps, limit, draft, on_token)
    generation.close()
    return generation


class _Steps:
    """`Llama.generate` reads the prompt and builds the sampler. It keeps too few logits, so we then take over."""

    is_stopped = False

    def __init__(self, llm: Any, tokens: Iterator[int], may_take_over: bool) -> None:
        self.model, self._tokens, self._may_take_over = llm, tokens, may_take_over
        self._last = 0
        self._start: int | None = None  # the position of the pass, if it is ours
        self.can_go_back = False

    def forward(self, draft: Sequence[int]) -> None:
        if self.can_go_back:
            llm, batch = self.model, [self._last, *draft]
            self._start = start = llm.n_tokens
            llm._batch.set_batch(batch, n_past=start, logits_all=True)
            llm._ctx.decode(llm._batch)
            llm.input_ids[start : start + len(batch)] = batch

    def sample(self, index: int) -> int:
        if self._start is None:
            self._last, self.can_go_back = next(self._tokens), self._may_take_over
        else:
            self.model.n_tokens = self._start + index + 1  # so that processors see no unverified token
            self._last = self.model._sampler.sample(self.model._ctx, index)
        return self._last

    def go_back(self, count: int) -> None:
        if count:
            self.model._ctx.kv_cache_seq_rm(-1, self.model.n_tokens, -1)
            self.model._requires_eval = True  # its last logits belong to a token that is gone
