"""`generate`: from a prompt to a result, in fewer forward passes than tokens."""

from copy import deepcopy
from typing import Any, overload

from typing_extensions import TypeForm

from vocabridge.constraint import Constraint
from vocabridge.decoding.markers import StartAfter
from vocabridge.engines.generation import Generation, restrict
from vocabridge.engines.hook import Options
from vocabridge.engines.runs import OnToken, Prompt, as_constraint, prompt_ids, run_to_the_end, token_limits
from vocabridge.engines.transformers.processor import ONE_TOKEN_A_STEP, ConstraintLogitsProcessor
from vocabridge.engines.transformers.steps import ModelSteps, can_be_stepped
from vocabridge.errors import UsageError
from vocabridge.grammar import Grammar
from vocabridge.vocab.errors import require
from vocabridge.vocab.vocabulary import TokenIds, as_ids

torch = require("torch", "transformers")


_NEEDS_ITS_OWN_LOOP = ("cache_implementation", "prefill_chunk_size", "stop_strings", "token_healing")
_CALLBACKS = {"logits_processor", "stopping_criteria", "prefix_allowed_tokens_fn", "streamer", "generation_config"}
_UNKNOWN_CONTEXT = 4096  # tokens


@overload
def generate[U](
    model: Any,
    tokenizer: Any,
    constraint: Constraint[U] | Grammar[U] | TypeForm[U],
    prompt: Prompt,
    max_tokens: int | None = None,
    finish_within: int | None = None,
    draft: bool = True,
    **sampling: Any,
) -> Generation[U]: ...


@overload
def generate(
    model: Any,
    tokenizer: Any,
    constraint: Any,
    prompt: Any,
    max_tokens: int | None = None,
    finish_within: int | None = None,
    draft: bool = True,
    **sampling: Any,
) -> Any: ...


def generate(
    model: Any,
    tokenizer: Any,
    constraint: Any,
    prompt: Any,
    max_tokens: int | None = None,
    finish_within: int | None = None,
    draft: bool = True,
    *,
    stop_ids: TokenIds = (),
    start_after: StartAfter = None,
    on_token: OnToken | None = None,
    **sampling: Any,
) -> Any:
    """Complete a text, token IDs or chat messages. A list of those gives a list, as does `num_return_sequences`.

    `constraint` may also be a `Grammar`, a schema or a Python type, or a list with one for each prompt.
    `on_token` gets the generation after each token. `sampling` goes to `model.generate`.
    """
    prompt = prompt.tolist() if hasattr(prompt, "tolist") else prompt
    is_batch = isinstance(prompt, list | tuple) and bool(prompt) and isinstance(prompt[0], str | list | tuple)
    prompts = [prompt_ids(tokenizer, each) for each in (prompt if is_batch else [prompt])]
    listed = constraint if is_batch and isinstance(constraint, list | tuple) else [constraint]
    constraints = [as_constraint(each, tokenizer) for each in listed]
    room = _room(model.config, max(map(len, prompts)))
    asked = sampling.pop("max_new_tokens", max_tokens)
    limit, budget = token_limits(
        asked, finish_within, (asked or finish_within or _UNKNOWN_CONTEXT) if room is None else room
    )

    if (temperature := sampling.get("temperature")) is not None:
        sampling.setdefault("do_sample", temperature > 0)
        sampling["temperature"] = temperature or 1.0
    config = deepcopy(sampling.get("generation_config") or model.generation_config)
    others = config.update(**sampling)
    if config.cache_implementation == "paged":
        raise UsageError("transformers drops logits processors under cache_implementation='paged'; choose another")
    stops = as_ids(() if config.eos_token_id is None else config.eos_token_id, "eos_token_id")
    eos_ids = list(dict.fromkeys([*stops, *constraints[0].vocab.eos_ids, *as_ids(stop_ids, "stop_ids")]))
    sampling |= {"max_new_tokens": limit, "eos_token_id": eos_ids, "pad_token_id": eos_ids[0]}
    sampling |= {"tokenizer": tokenizer} if config.stop_strings else {}
    sampling |= _padded(model, prompts, eos_ids[0])

    if len(prompts) == len(constraints) == 1 and others.keys() <= _CALLBACKS and _suits_our_loop(model, config):
        generation = Options(stop_ids, start_after, budget).start(constraints[0], prompts[0], eos_ids)
        found = [_with_our_loop(model, generation, draft, on_token, sampling)]
    else:
        processor = ConstraintLogitsProcessor(constraints, stop_ids, start_after, budget)
        found = _with_its_own_loop(model, processor, on_token, sampling)
    return found if is_batch or len(found) > 1 else found[0]


def _room(config: Any, prompt_length: int) -> int | None:
    context: int | None = getattr(config.get_text_config(), "max_position_embeddings", None)
    if context is None or context <= 0:  # some models say so that they have no limit
        return None
    return context if config.is_encoder_decoder else context - prompt_length


def _padded(model: Any, prompts: list[list[int]], pad_id: int) -> dict[str, Any]:
    def rows(values: list[list[int]], padding: int) -> Any:
        fills = [[padding] * (max(map(len, values)) - len(row)) for row in values]
        pairs = zip(values, fills, strict=True) if model.config.is_encoder_decoder else zip(fills, values, strict=True)
        return torch.tensor([first + second for first, second in pairs], device=model.device)

    return {"input_ids": rows(prompts, pad_id), "attention_mask": rows([[1] * len(ids) for ids in prompts], 0)}


def _suits_our_loop(model: Any, config: Any) -> bool:
    return (
        config.get_generation_mode() in ONE_TOKEN_A_STEP
        and (config.num_return_sequences or 1) == 1
        and config.use_cache is not False
        and not any(getattr(config, name, None) for name in _NEEDS_ITS_OWN_LOOP)
        and can_be_stepped(model)
    )


def _with_its_own_loop(
    model: Any, processor: ConstraintLogitsProcessor, on_token: OnToken | None, sampling: dict[str, Any]
) -> list[Generation]:
    def report(input_ids: Any, scores: Any, **_: Any) -> bool:
        for generation in filter(None, processor.running_generations):
            if on_token and generation.length == generation.tokens:
                on_token(generation)
        return False

    sampling["logits_processor"] = [*sampling.get("logits_processor", ()), processor]
    sampling["stopping_criteria"] = [*sampling.get("stopping_criteria", ()), *([report] if on_token else [])]
    found = list(filter(None, processor.generations(model.generate(**sampling))))
    for generation in found:
        generation.passes = processor.passes
    return found


def _with_our_loop(
    model: Any, generation: Generation, may_draft: bool, on_token: OnToken | None, sampling: dict[str, Any]
) -> Generation:
    def constrain(input_ids: Any, scores: Any) -> Any:
        restrict(scores, [generation])
        return scores

    def decode(
        model: Any,
        input_ids: Any,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        **model_kwargs: Any,
    ) -> None:
        do_sample = generation_config.do_sample
        steps = ModelSteps(model, input_ids, logits_processor, stopping_criteria, do_sample, model_kwargs)
        run_to_the_end(generation, steps, sampling["max_new_tokens"], may_draft, report)

    def report(generation: Generation) -> None:
        if streamer:
            streamer.put(torch.tensor([generation.last_token]))
        if on_token:
            on_token(generation)

    streamer = sampling.get("streamer")
    sampling["logits_processor"] = [*sampling.get("logits_processor", ()), constrain]
    try:
        model.generate(**sampling, custom_generate=decode)
    finally:
        if streamer:
            streamer.end()
    return generation
