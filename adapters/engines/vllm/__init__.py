"""Send a grammar with a vLLM request. This side needs no vLLM; the engine needs `scheduler_cls=SCHEDULER`."""

import json
from dataclasses import dataclass
from typing import Any

from vocabridge.constraint import Constraint
from vocabridge.decoding.markers import StartAfter
from vocabridge.engines.vllm.answers import Ending, answer_in, byte_matcher, text_of
from vocabridge.errors import GenerationError, GrammarError, UsageError, incomplete
from vocabridge.grammar import Grammar
from vocabridge.readers.source import Source
from vocabridge.results.parsers import parsing
from vocabridge.vocab.errors import require
from vocabridge.vocab.vocabulary import Vocabulary

SCHEDULER = "vocabridge.engines.vllm.scheduler.Scheduler"
MIDDLEWARE = "vocabridge.engines.vllm.middleware.Middleware"
ARGUMENT = "vocabridge"
WANTS_ENDING = "vocabridge_ending"  # an argument of its own, so that a client and a server of any release agree
TAKES_TOOLS = "vocabridge_tools"

# vLLM ignores extra arguments that nobody reads. So each request also carries this as a built-in constraint,
# which the scheduler replaces: an engine without the scheduler says so, instead of running unconstrained.
# vLLM also quotes it when a request has a second constraint.
NO_SCHEDULER = f"ERROR: this grammar excludes response_format, and needs --scheduler-cls {SCHEDULER}"
GUARD = NO_SCHEDULER.replace(".", r"\.")
NO_BEAMS = "vLLM's beam search drops every grammar; leave use_beam_search out"

_TELLING_START = len("ERROR: this grammar")


def is_guard(regex: object) -> bool:
    """Its wording differs between releases, but always ends with the scheduler's name."""
    return str(regex).replace("\\", "").endswith(SCHEDULER)


@dataclass(frozen=True)
class ConstrainedRequest[T = Any]:
    """A grammar and its options. The engine compiles it for its own vocabulary; the result is parsed here."""

    grammar: Grammar[T]
    backend: str | None = None
    start_after: StartAfter = None
    leading_space: bool | None = None
    finish_within: int | None = None

    def sampling_params(self, **options: Any) -> Any:
        """`SamplingParams(**options)` under this grammar, for the offline `LLM`."""
        params = require("vllm.sampling_params", "vllm")
        options["extra_args"] = {**(options.get("extra_args") or {}), **self._arguments()}
        limit = {} if self.finish_within is None else {"max_tokens": self.finish_within}
        guard = params.StructuredOutputsParams(regex=GUARD)
        return params.SamplingParams(**self._decoding() | limit | options, structured_outputs=guard)

    def extra_body(self, **options: Any) -> dict[str, Any]:
        """The `extra_body` for the `openai` client, with any of vLLM's other options."""
        if options.get("use_beam_search"):
            raise UsageError(NO_BEAMS)
        options["vllm_xargs"] = {**options.get("vllm_xargs", {}), **self._arguments()}
        return self._decoding() | options | {"structured_outputs": {"regex": GUARD}}

    def result(self, completion: Any) -> T:
        """The parsed value of a `CompletionOutput` or an `openai` choice. Raises unless it fits the grammar."""
        text, stop_reason = text_of(completion), getattr(completion, "stop_reason", None)
        if len(text) >= _TELLING_START and NO_SCHEDULER.startswith(text):
            raise UsageError(f"start vLLM with --scheduler-cls {SCHEDULER}")
        ending = Ending.read(stop_reason)
        if completion.finish_reason != "stop" or (isinstance(stop_reason, str) and not ending):
            reason = f"(finish_reason={completion.finish_reason!r}, {stop_reason=}) after {text[-80:]!r}"
            raise GenerationError(
                f"the request failed {reason}" if completion.finish_reason == "error" else incomplete(reason)
            )
        answer = answer_in(text, self.grammar, self.start_after, self.leading_space, ending)
        with parsing():
            return self.grammar.parse(answer)

    def was_shortened(self, completion: Any) -> bool:
        """Whether `finish_within` may have changed the text."""
        ending = Ending.read(getattr(completion, "stop_reason", None))
        return ending.was_shortened if ending else self.finish_within is not None

    def compile(self, vocab: Vocabulary) -> Constraint[T]:
        """For the server's side. kbnf holds the GIL as it compiles, which pauses all requests, so it comes second."""
        backend = self.backend or (("automaton", "kbnf") if self.grammar.kind == "kbnf" else None)
        return Constraint(self.grammar, vocab, backend, self.leading_space)

    def to_json(self) -> str:
        grammar = {name: getattr(self.grammar, name) for name in ("kind", "source", "max_whitespace")}
        fields = {name: value for name, value in vars(self).items() if name != "finish_within" or value is not None}
        return json.dumps(fields | {"grammar": grammar})

    @classmethod
    def from_json(cls, text: str) -> "ConstrainedRequest[str]":
        try:
            fields = dict(json.loads(text))
            return ConstrainedRequest(Grammar(**fields.pop("grammar"), parse=str), **fields)
        except (TypeError, ValueError, KeyError, RecursionError) as error:
            raise GrammarError(f"the {ARGUMENT!r} argument is not a request in JSON: {error!r}") from error

    def _arguments(self) -> dict[str, Any]:
        wants_ending = self.start_after is not None or self.finish_within is not None
        wants_ending |= self.grammar.kind in ("lark", "gbnf", "composition") and byte_matcher(self.grammar) is None
        return {ARGUMENT: self.to_json()} | ({WANTS_ENDING: 1} if wants_ending else {})

    def _decoding(self) -> dict[str, bool]:
        # A marker, or a token that the grammar names, may be a special one.
        shown = self.start_after is not None or Source(self.grammar.kind, "").may_name_tokens
        return {"skip_special_tokens": False, "spaces_between_special_tokens": False} if shown else {}
