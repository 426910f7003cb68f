"""Generate through the rwkv package's `PIPELINE`."""

from collections.abc import Mapping
from copy import copy
from typing import Any

from typing_extensions import TypeForm

from vocabridge.constraint import Constraint
from vocabridge.decoding.markers import StartAfter
from vocabridge.engines.generation import Generation, restrict
from vocabridge.engines.hook import Options
from vocabridge.engines.runs import OnToken, as_constraint, prompt_ids, token_limits
from vocabridge.grammar import Grammar
from vocabridge.vocab.errors import require

utils = require("rwkv.utils", "rwkv")

_MAX_TOKENS = 4096  # if no limit is given; the model has none of its own


def generate[T](
    pipeline: Any,
    constraint: Constraint[T] | Grammar[T] | TypeForm[T] | Mapping[str, Any],
    prompt: str | list[int],
    max_tokens: int | None = None,
    finish_within: int | None = None,
    *,
    args: Any = None,
    state: Any = None,
    start_after: StartAfter = None,
    on_token: OnToken | None = None,
) -> Generation[T]:
    """`args` are its `PIPELINE_ARGS`, whose `token_stop` count as EOS. Neither they nor the pipeline are changed."""
    ids, args = prompt_ids(pipeline, prompt), copy(args or utils.PIPELINE_ARGS())
    limit, budget = token_limits(max_tokens, finish_within, max_tokens or finish_within or _MAX_TOKENS)
    generation = Options((), start_after, budget).start(as_constraint(constraint, pipeline), ids, args.token_stop)
    args.token_stop = generation.matcher.eos_ids

    def sample_logits(logits: Any, **sampling: Any) -> int:
        restrict(logits, [generation])
        token_id: int = pipeline.sample_logits(logits, **sampling)
        generation.feed(token_id)
        generation.passes += 1
        if on_token:
            on_token(generation)
        return token_id

    runner = copy(pipeline)
    runner.sample_logits, runner.encode = sample_logits, lambda _: ids
    runner.generate("", limit, args, state=state)
    generation.close()
    return generation
