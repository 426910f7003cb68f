"""Let plain OpenAI clients use vocabridge: turn a request's structured output into a grammar for the scheduler."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from fastapi import HTTPException, Request

from vocabridge.constraint import Constraint
from vocabridge.engines.hook import Options
from vocabridge.engines.vllm import ARGUMENT, GUARD, NO_BEAMS, TAKES_TOOLS, ConstrainedRequest, is_guard
from vocabridge.errors import Error, GrammarError, UsageError
from vocabridge.grammar import Grammar
from vocabridge.loaders import load_vocabulary
from vocabridge.vocab.vocabulary import Vocabulary

Receive = Callable[[], Awaitable[Any]]

_PATHS = ("/v1/chat/completions", "/v1/completions")
_ONLY_IN_VLLM = ("structural_tag", "whitespace_pattern", "disable_additional_properties")


class Middleware:
    """Pass as `--middleware`, beside the scheduler."""

    def __init__(self, app: Any) -> None:
        self._app = app
        self._vocab: Vocabulary | None = None

    async def __call__(self, scope: Any, receive: Receive, send: Any) -> None:
        is_read = not (scope["type"] == "http" and scope["method"] == "POST" and scope["path"].endswith(_PATHS))

        async def receive_rewritten() -> Any:
            """vLLM asks for the body only once it has checked the API key, so a stranger costs no compiling."""
            nonlocal is_read
            if is_read:
                return await receive()
            is_read, body = True, await Request(scope, receive).body()
            try:
                body = await asyncio.to_thread(self._rewritten, body, scope["app"].state.engine_client.model_config)
            except Error as error:
                raise HTTPException(400, str(error)) from error
            return {"type": "http.request", "body": body}

        await self._app(scope, receive_rewritten, send)

    def _rewritten(self, text: bytes, model_config: Any) -> bytes:
        try:
            body = json.loads(text)
        except (ValueError, RecursionError):
            return text  # vLLM says what is wrong with it
        fields = ("vllm_xargs", "response_format", "structured_outputs")
        if not isinstance(body, dict) or not all(isinstance(body.get(name) or {}, dict) for name in fields):
            return text
        self._vocab = self._vocab or load_vocabulary(model_config)
        return json.dumps(rewritten(body, self._vocab)).encode()


def rewritten(body: dict[str, Any], vocab: Vocabulary) -> dict[str, Any]:
    """The request is compiled here too, as a stream's status is sent before the scheduler sees it."""
    budget = body.pop("finish_within", None)
    arguments = body.get("vllm_xargs") or {}
    must_call = body.get("tools") and body.get("tool_choice") not in (None, "auto", "none")
    asked = None if must_call and ARGUMENT not in arguments else _asked(body, arguments, vocab)
    if asked is None:
        if budget is not None:
            raise UsageError("finish_within needs a response_format or structured_outputs, and no forced tool call")
        return body | {"vllm_xargs": arguments | {TAKES_TOOLS: 1}} if must_call else body
    if body.get("use_beam_search"):
        raise UsageError(NO_BEAMS)
    asked = asked if budget is None else replace(asked, finish_within=budget)
    Options(start_after=asked.start_after, finish_within=asked.finish_within).check(asked.compile(vocab))
    body.pop("response_format", None)
    return body | {"vllm_xargs": arguments | {ARGUMENT: asked.to_json()}, "structured_outputs": {"regex": GUARD}}


def _asked(body: dict[str, Any], arguments: dict[str, Any], vocab: Vocabulary) -> ConstrainedRequest | None:
    """None for a request with no grammar, or with one that only vLLM can run."""
    response_format, options = body.get("response_format") or {}, body.get("structured_outputs") or {}
    kind = response_format.get("type", "text")
    wanted = {name: options[name] for name in ("json", "regex", "choice", "grammar") if options.get(name) is not None}
    if options.get("json_object") or kind == "json_object":
        wanted["json_object"] = True
    if kind == "json_schema" and isinstance(envelope := response_format.get("json_schema"), dict):
        wanted["json"] = envelope.get("schema")
    if is_guard(wanted.get("regex")):
        del wanted["regex"]
    if len(wanted) + (ARGUMENT in arguments) > 1:
        raise UsageError(f"a request can have one grammar, but this has {[*wanted, *arguments.keys() & {ARGUMENT}]}")
    if ARGUMENT in arguments:
        return ConstrainedRequest.from_json(arguments[ARGUMENT])
    if not wanted or kind == "structural_tag" or any(options.get(name) for name in _ONLY_IN_VLLM):
        return None
    grammar = _grammar(*wanted.popitem(), 0 if options.get("disable_any_whitespace") else None, vocab)
    if grammar is None:
        return None
    # The client gets the text as it is, so only JSON may have a space before it.
    return ConstrainedRequest(grammar, leading_space=None if grammar.kind == "json_schema" else False)


def _grammar(kind: str, source: Any, max_whitespace: int | None, vocab: Vocabulary) -> Grammar | None:
    if kind in ("json", "json_object"):
        return Grammar.json_schema({"type": "object"} if kind == "json_object" else source, max_whitespace)
    if kind != "grammar":
        return Grammar.regex(source) if kind == "regex" else Grammar.choice(source)
    try:
        return Constraint((Grammar.gbnf if "::=" in str(source) else Grammar.lark)(source), vocab).grammar
    except GrammarError:
        return None  # vLLM's dialects have more, and it refuses what is wrong in them too
