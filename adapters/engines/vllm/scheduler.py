"""A vLLM scheduler that runs vocabridge grammars as structured outputs.

vLLM then compiles off the hot path, applies the masks on its workers, and fails a request on its own.
"""

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from vocabridge.constraint import Constraint
from vocabridge.engines.generation import Generation
from vocabridge.engines.hook import Options
from vocabridge.engines.vllm import ARGUMENT, GUARD, ConstrainedRequest
from vocabridge.errors import BackendError, UsageError
from vocabridge.loaders import load_vocabulary
from vocabridge.vocab.errors import require

_VERSION = require("vllm", "vllm").__version__
_UNSUPPORTED = f"vLLM {_VERSION} lacks the scheduler interface that vocabridge relies on; install vllm 0.36"

try:
    from vllm.sampling_params import StructuredOutputsParams
    from vllm.v1.core.sched import async_scheduler, scheduler
    from vllm.v1.request import RequestStatus
    from vllm.v1.structured_output.backend_types import StructuredOutputGrammar
    from vllm.v1.structured_output.request import StructuredOutputRequest

    _WAITING_FOR_GRAMMAR = RequestStatus.WAITING_FOR_STRUCTURED_OUTPUT_GRAMMAR
except (ImportError, AttributeError) as error:
    raise UsageError(f"{_UNSUPPORTED} ({error})") from error

logger = logging.getLogger(__name__)


class Scheduler(scheduler.Scheduler):  # type: ignore[misc]
    """Pass as `scheduler_cls`. Requests that carry no vocabridge grammar are left alone."""

    def __new__(cls, vllm_config: Any, **arguments: Any) -> "Scheduler":
        # vLLM makes this choice only for its own classes.
        is_async = cls is Scheduler and vllm_config.scheduler_config.async_scheduling
        return object.__new__(_AsyncScheduler if is_async else cls)

    def __init__(self, vllm_config: Any, **arguments: Any) -> None:
        super().__init__(vllm_config=vllm_config, **arguments)
        manager, model = self.structured_output_manager, vllm_config.model_config
        # Older managers insist on one built-in backend, and older schedulers die on a compile error.
        relied_on = hasattr(manager, "backends") and hasattr(self, "grammar_compile_error_reqs")
        if not relied_on or _Grammar.__abstractmethods__:
            raise UsageError(_UNSUPPORTED)
        if model.skip_tokenizer_init or model.is_diffusion:
            raise UsageError("vocabridge needs a model with a tokenizer that generates from left to right")
        self._vocab = load_vocabulary(manager.tokenizer, size=model.get_vocab_size())
        self._compiler = ThreadPoolExecutor(2, "vocabridge")

    def add_request(self, request: Any) -> None:
        params = request.sampling_params
        if params and ARGUMENT in (params.extra_args or ()):
            if not params.ignore_eos:  # vLLM may not know every EOS that the masks allow
                params._stop_token_ids_set |= frozenset(self._vocab.eos_ids)
            # Workers lift `min_tokens` from a complete text only if this is set.
            params.structured_outputs = params.structured_outputs or StructuredOutputsParams(regex=GUARD)
            structured = request.structured_output_request or StructuredOutputRequest(params.structured_outputs)
            compiling: Future[_Grammar] = self._compiler.submit(self._compile, request, structured)
            compiling.add_done_callback(partial(_log_failure, request.request_id))
            if not self.structured_output_manager._use_async_grammar_compilation:
                compiling.exception()  # waits, as ranks that schedule separately must stay in step
            structured.grammar = compiling
            request.structured_output_request, request.status = structured, _WAITING_FOR_GRAMMAR
        super().add_request(request)

    def shutdown(self) -> None:
        self._compiler.shutdown(cancel_futures=True)
        super().shutdown()

    def _compile(self, request: Any, structured: Any) -> "_Grammar":
        params = request.sampling_params
        if params.structured_outputs.regex != GUARD:
            raise UsageError("a request cannot have both a vocabridge grammar and a structured output of vLLM's")
        asked = ConstrainedRequest.from_json(params.extra_args[ARGUMENT])
        constraint = Constraint(asked.grammar, self._vocab, asked.backend, asked.leading_space)
        if asked.start_after is not None:
            structured.reasoning_ended = True  # the matcher waits for the marker, so it must see every token
        options = Options(start_after=asked.start_after)
        generation = options.start(constraint, request.prompt_token_ids or (), params.all_stop_token_ids)
        generation.packed_mask()
        if generation.error:
            raise generation.error
        return _Grammar(generation)


def _log_failure(request_id: str, compiling: "Future[_Grammar]") -> None:
    """The server passes the message on to its client, but the offline `LLM` drops it."""
    if not compiling.cancelled() and (error := compiling.exception()):
        logger.error("request %s: %s", request_id, error)


class _AsyncScheduler(Scheduler, async_scheduler.AsyncScheduler):  # type: ignore[misc]
    pass


class _Grammar(StructuredOutputGrammar):  # type: ignore[misc]
    """Never raises, which would kill the engine. After a failure it forces an EOS and refuses it, and vLLM
    ends a request with an error when its grammar refuses a sampled token."""

    def __init__(self, generation: Generation) -> None:
        self._generation = generation

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        for token_id in tokens:
            self._generation.feed(token_id)
        error = self._generation.error
        if isinstance(error, BackendError):
            logger.error("request %s: %s", request_id, error)
        if error:
            self._generation.rollback(len(tokens))
        return error is None

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        count = 0
        while count < len(tokens) and self.accept_tokens("draft", [tokens[count]]):
            count += 1
        self.rollback(count)
        return tokens[:count]

    def rollback(self, num_tokens: int) -> None:
        self._generation.rollback(num_tokens)

    def fill_bitmask(self, bitmask: Any, batch_index: int) -> None:
        bitmask.numpy()[batch_index] = self._generation.shared_mask().to_array()

    def is_terminated(self) -> bool:
        return False  # vLLM lifts the mask from a terminated grammar, and `ignore_eos` would then run free

    def reset(self) -> None:
        self.rollback(self._generation.length)
