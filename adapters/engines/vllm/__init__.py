"""Send a grammar with a vLLM request. This side needs no vLLM; the engine needs `scheduler_cls=SCHEDULER`."""

import json
from dataclasses import dataclass
from typing import Any, Generic

from vocabridge.decoding.markers import StartAfter
from vocabridge.engines.vllm.answers import answer_in
from vocabridge.errors import GenerationError, GrammarError, UsageError
from vocabridge.grammar import Grammar, T
from vocabridge.readers.source import Source
from vocabridge.results.parsers import parsing
from vocabridge.vocab.errors import require

SCHEDULER = "vocabridge.engines.vllm.scheduler.Scheduler"
ARGUMENT = "vocabridge"

# vLLM ignores extra arguments that nobody reads. So each request also carries this as a built-in constraint,
# which the scheduler replaces: an engine without the scheduler says so, instead of running unconstrained.
NO_SCHEDULER = f"ERROR: start vLLM with --scheduler-cls {SCHEDULER}"
GUARD = NO_SCHEDULER.replace(".", r"\.")


@dataclass(frozen=True)
class ConstrainedRequest(Generic[T]):
    """A grammar and its options. The engine compiles it for its own vocabulary; the result is parsed here."""

    grammar: Grammar[T]
    backend: str | None = None
    start_after: StartAfter = None
    leading_space: bool | None = None

    def sampling_params(self, **options: Any) -> Any:
        """`SamplingParams(**options)` under this grammar, for the offline `LLM`."""
        params = require("vllm.sampling_params", "vllm")
        options["extra_args"] = {**(options.get("extra_args") or {}), ARGUMENT: self.to_json()}
        guard = params.StructuredOutputsParams(regex=GUARD)
        return params.SamplingParams(**self._decoding() | options, structured_outputs=guard)

    def extra_body(self, **options: Any) -> dict[str, Any]:
        """The `extra_body` for the `openai` client, with any of vLLM's other options."""
        options["vllm_xargs"] = {**options.get("vllm_xargs", {}), ARGUMENT: self.to_json()}
        return self._decoding() | options | {"structured_outputs": {"regex": GUARD}}

    def result(self, completion: Any) -> T:
        """The parsed value of a `CompletionOutput` or an `openai` choice. Raises if it failed or was cut off."""
        text = (completion.message.content if hasattr(completion, "message") else completion.text) or ""
        if text == NO_SCHEDULER:
            raise UsageError(text)
        stop_reason = getattr(completion, "stop_reason", None)
        if completion.finish_reason != "stop" or isinstance(stop_reason, str):
            reason = f"finish_reason={completion.finish_reason!r}, {stop_reason=}"
            raise GenerationError(f"the request ended with {reason} after {text[-80:]!r}")
        answer = answer_in(text, self.grammar, self.start_after, self.leading_space)
        with parsing():
            return self.grammar.parse(answer)

    def to_json(self) -> str:
        grammar = {name: getattr(self.grammar, name) for name in ("kind", "source", "max_whitespace")}
        return json.dumps(vars(self) | {"grammar": grammar})

    @classmethod
    def from_json(cls, text: str) -> "ConstrainedRequest[str]":
        try:
            fields = dict(json.loads(text))
            return ConstrainedRequest(Grammar(**fields.pop("grammar"), parse=str), **fields)
        except (TypeError, ValueError, KeyError, RecursionError) as error:
            raise GrammarError(f"the {ARGUMENT!r} argument is not a request in JSON: {error!r}") from error

    def _decoding(self) -> dict[str, bool]:
        # A marker, or a token that the grammar names, may be a special one.
        shown = self.start_after is not None or Source(self.grammar.kind, "").may_name_tokens
        return {"skip_special_tokens": False, "spaces_between_special_tokens": False} if shown else {}
