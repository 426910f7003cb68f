"""A vLLM scheduler that runs vocabridge grammars as structured outputs.

vLLM then compiles off the hot path, applies the masks on its workers, and fails a request on its own.
"""

import json
import logging
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import vocabridge as vb
from vocabridge.decoding.markers import Markers
from vocabridge.engines.generation import Generation
from vocabridge.engines.hook import Options
from vocabridge.engines.runs import token_limits
from vocabridge.engines.vllm import ARGUMENT, GUARD, TAKES_TOOLS, WANTS_ENDING, ConstrainedRequest, is_guard
from vocabridge.engines.vllm.answers import Ending
from vocabridge.errors import GrammarError, UsageError
from vocabridge.loaders import load_vocabulary
from vocabridge.vocab.errors import require

_VERSION = require("vllm", "vllm").__version__
_UNSUPPORTED = f"vLLM {_VERSION} lacks the scheduler interface that vocabridge relies on; install vllm 0.36"

try:
    from vllm.sampling_params import StructuredOutputsParams
    from vllm.v1.core.sched import async_scheduler, scheduler
    from vllm.v1.request import RequestStatus
    from vllm.v1.structured_output.request import StructuredOutputRequest

    from vocabridge.engines.vllm.grammars import Grammar, Spliced

    _WAITING_FOR_GRAMMAR = RequestStatus.WAITING_FOR_STRUCTURED_OUTPUT_GRAMMAR
except (ImportError, AttributeError) as error:
    raise UsageError(f"{_UNSUPPORTED} ({error})") from error

logger = logging.getLogger(__name__)

_THINKING = {"thinking": True, "enable_thinking": True}
_COMPILING_THREADS = 8  # they share the GIL, so that a quick grammar does not wait for costly ones to finish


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
        relied_on &= hasattr(manager, "_get_reasoner") and hasattr(scheduler.Scheduler, "_update_request_as_session")
        if not relied_on or Grammar.__abstractmethods__:
            raise UsageError(_UNSUPPORTED)
        if model.skip_tokenizer_init or model.is_diffusion:
            raise UsageError("vocabridge needs a model with a tokenizer that generates from left to right")
        self._vocab = load_vocabulary(manager.tokenizer, size=model.get_vocab_size())
        self._compiler = ThreadPoolExecutor(_COMPILING_THREADS, "vocabridge")

    def add_request(self, request: Any) -> None:
        if request.request_id not in self.requests:  # otherwise it is more input for a session
            self._constrain(request)
        super().add_request(request)

    def shutdown(self) -> None:
        self._compiler.shutdown(cancel_futures=True)
        super().shutdown()

    def _update_request_as_session(self, session: Any, update: Any) -> Any:
        """Each turn of streaming input is a text of its own."""
        is_updated = super()._update_request_as_session(session, update)
        if is_updated:
            self._constrain(session)
        return is_updated

    def _constrain(self, request: Any) -> None:
        params = request.sampling_params
        arguments = (params and params.extra_args) or {}
        takes_tools = TAKES_TOOLS in arguments and params.structured_outputs and params.structured_outputs.json
        if ARGUMENT not in arguments and not takes_tools:
            return
        if not params.ignore_eos:  # vLLM may not know every EOS that the masks allow
            params._stop_token_ids_set |= frozenset(self._vocab.eos_ids)
        # Workers lift `min_tokens` from a complete text only if this is set.
        params.structured_outputs = params.structured_outputs or StructuredOutputsParams(regex=GUARD)
        knows_reasoning = request.structured_output_request is not None
        structured = request.structured_output_request or StructuredOutputRequest(params.structured_outputs)
        request.structured_output_request, request.status = structured, _WAITING_FOR_GRAMMAR
        compile_grammar = self._compile if ARGUMENT in arguments else self._compile_for_tools
        compiling: Future[Any] = self._compiler.submit(compile_grammar, request, structured._grammar, knows_reasoning)
        compiling.add_done_callback(partial(_log_failure, request.request_id))
        if not self.structured_output_manager._use_async_grammar_compilation:
            compiling.exception()  # waits, as ranks that schedule separately must stay in step
        structured.grammar = compiling

    def _compile(self, request: Any, its_own: Any, knows_reasoning: bool) -> Any:
        params = request.sampling_params
        asked = ConstrainedRequest.from_json(params.extra_args[ARGUMENT])
        is_wrapped = json.dumps(GUARD) in (params.structured_outputs.structural_tag or "")
        if not is_wrapped and not is_guard(params.structured_outputs.regex):
            raise UsageError(
                "a request cannot have both a vocabridge grammar and a structured output of vLLM's, "
                "such as a tool_choice that forces a call"
            )
        covers_the_turn = asked.start_after is not None or asked.grammar.kind == "tools"
        if is_wrapped and not covers_the_turn:
            if asked.finish_within is not None:
                raise UsageError("finish_within cannot count what vLLM's own parser adds; give start_after too")
            return Spliced(_resolved(its_own), self._grammar(request, asked))
        if not covers_the_turn:
            asked = replace(asked, start_after=self._end_of_reasoning(request, asked, knows_reasoning))
        if covers_the_turn or asked.start_after is not None:
            request.structured_output_request.reasoning_ended = True  # the matcher must see every token
        return self._grammar(request, asked)

    def _compile_for_tools(self, request: Any, its_own: Any, knows_reasoning: bool) -> Any:
        """For a call that must be made, some of vLLM's parsers ask for plain JSON."""
        try:
            schema = request.sampling_params.structured_outputs.json
            return self._grammar(request, ConstrainedRequest(vb.Grammar.json_schema(schema)))
        except GrammarError:
            return _resolved(its_own)

    def _end_of_reasoning(self, request: Any, asked: ConstrainedRequest, knows_reasoning: bool) -> str | None:
        """vLLM would wait for it too, but would let the model stop first, and would count no budget."""
        manager, prompt = self.structured_output_manager, request.prompt_token_ids or []
        if not manager.reasoner_cls or manager.enable_in_reasoning:
            return None
        if knows_reasoning:
            reasoner, has_ended = manager._get_reasoner(request), request.structured_output_request.reasoning_ended
            is_open = not (reasoner.is_reasoning_end(prompt) if has_ended is None else has_ended)
        else:  # vLLM has dropped the request's switches for thinking, so only the prompt can tell
            reasoner = manager.reasoner_cls(tokenizer=manager.tokenizer, chat_template_kwargs=_THINKING)
            start = reasoner.reasoning_start_str
            is_open = bool(start) and Markers.read(start, self._vocab).ends(prompt, self._vocab)
        if is_open and not reasoner.reasoning_end_str and asked.finish_within is not None:
            raise UsageError("finish_within cannot close reasoning, as vLLM's parser names no end; give start_after")
        return reasoner.reasoning_end_str if is_open else None

    def _grammar(self, request: Any, asked: ConstrainedRequest) -> Grammar:
        def report(generation: Generation) -> None:
            if request.status == RequestStatus.FINISHED_STOPPED:
                request.stop_reason = Ending(len(generation.text), generation.was_shortened).write()

        params = request.sampling_params
        constraint = asked.compile(self._vocab)
        budget = None if asked.finish_within is None else token_limits(None, asked.finish_within, request.max_tokens)[1]
        options = Options(start_after=asked.start_after, finish_within=budget)
        generation = options.start(constraint, request.prompt_token_ids or (), params.all_stop_token_ids)
        generation.packed_mask()
        if generation.error:
            raise generation.error
        return Grammar(generation, report if WANTS_ENDING in params.extra_args else None)


def _resolved(grammar: Any) -> Any:
    return grammar.result() if isinstance(grammar, Future) else grammar


def _log_failure(request_id: str, compiling: "Future[Any]") -> None:
    """The server passes the message on to its client, but the offline `LLM` drops it."""
    if not compiling.cancelled() and (error := compiling.exception()):
        logger.error("request %s: %s", request_id, error)


class _AsyncScheduler(Scheduler, async_scheduler.AsyncScheduler):  # type: ignore[misc]
    pass
