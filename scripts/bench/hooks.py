"""A whole decoding step (accept, mask, apply) through each engine's hook, for vocabridge and its peers.

A contestant takes a model and a case, compiles, and returns `start`. `start()` begins a run and returns
`step(ids, logits)`. That is given what the engine gives its hooks: the history, or for an ExLlama the last token.
"""

import ctypes
import types
from collections import defaultdict
from functools import cache, partial

import exllama_cpu
import llama_cpp
import llguidance.numpy
import llguidance.torch
import mlx.core as mx
import numpy as np
import peers
import torch
import xgrammar.contrib.hf
from outlines.backends.llguidance import LLGuidanceLogitsProcessor
from timing import Stopwatch, Unsupported, forget_grammars
from tokenizer_files import llama

exllama_cpu.import_v2()
exllama_cpu.import_v3()

from exllamav3.generator.filter.llguidance import LLGuidanceFilter  # noqa: E402
from formatron.integrations.exllamav2 import FormatterFilter  # noqa: E402
from formatron.integrations.transformers import FormattersLogitsProcessor  # noqa: E402

from vocabridge.engines import exllamav2, exllamav3, llamacpp, mlx, transformers  # noqa: E402
from vocabridge.engines.generation import Generation, restrict  # noqa: E402

PROMPT = [1] * 20
CANDIDATE = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])


def run(start, model, documents, engine):
    """Every step's time. The logits are written afresh before each one, as a model would."""
    rows = torch.tensor([PROMPT + row for row in documents])
    fresh = torch.randn(len(rows), model.vocab.size)
    logits = fresh.clone()
    if engine == "llama.cpp":
        rows, candidates = rows[0].int().numpy(), np.zeros(model.vocab.size, CANDIDATE)
        candidates["id"], logits = np.arange(model.vocab.size), candidates["logit"]
    watch = Stopwatch()
    with exllama_cpu.no_cuda(), peers.may_refuse():  # Formatron asks for pinned memory
        step = start()
        for length in range(len(PROMPT), rows.shape[-1]):
            logits[:] = fresh[0].numpy() if engine == "llama.cpp" else fresh
            masked = watch(step, *arguments(engine, rows[..., :length], logits))
            if engine != "ExLlamaV3" and masked[..., rows[..., length]].max() == -np.inf:
                raise Unsupported  # it refuses this document, so the rest would be no work
    return watch.laps


def arguments(engine, ids, logits):
    if engine == "MLX":
        return list(map(mx.array, ids.numpy())), list(map(mx.array, logits.numpy()[:, None]))
    if not engine.startswith(("ExLlama", "RWKV")):
        return ids, logits
    if ids.shape[1] == len(PROMPT):
        return None, logits[0]
    return ids[:, -1:] if engine == "ExLlamaV2" else ids[0, -1].item(), logits[0]


def contestant(prepare, model, engine, case):
    forget_grammars(model)
    start = prepare(model, case)
    for stage, documents in case.stages.items():
        yield stage, run(start, model, documents, engine)


def contestants(engine, model, names=None):
    return {name: partial(contestant, ENGINES[engine][name], model, engine) for name in names or ENGINES[engine]}


def ours(hook):
    return lambda model, case: partial(hook, peers.constraint(model, case))


def outlines(model, case):
    peers.ll_matcher(model, case)
    return partial(LLGuidanceLogitsProcessor, peers.ll_grammar(case), peers.ll_tokenizer(model), "torch")


def xgrammar_processor(model, case):
    return partial(xgrammar.contrib.hf.LogitsProcessor, peers.xgrammar_grammar(model, case))


def formatron_processor(model, case):
    if len(case.rows) > 16:
        raise Unsupported  # it compiles again for each row
    formatters = [peers.formatter(model, case) for _ in case.rows]
    return partial(FormattersLogitsProcessor, formatters, model.vocab.eos_ids[0])


def bare_llguidance(module, last_token):
    """The least glue that llguidance needs, for engines where it has no hook of its own."""

    def prepare(model, case):
        compiled, mask = peers.ll_matcher(model, case), module.allocate_token_bitmask(1, model.vocab.size)

        def step(matcher, ids, logits):
            if (token_id := last_token(ids)) is not None:
                matcher.consume_token(token_id)
            module.fill_next_token_bitmask(matcher, mask)
            module.apply_token_bitmask_inplace(logits, mask)
            return logits

        return lambda: partial(step, compiled.deep_copy())

    return prepare


def v2_token(token):
    return None if token is None else token.item()


def llama_token(ids):
    return ids.item(-1) if len(ids) > len(PROMPT) else None


def bare_xgrammar(model, case):
    compiled, mask = peers.xgrammar_grammar(model, case), xgrammar.allocate_token_bitmask(1, model.vocab.size)

    def step(matcher, token, logits):
        if token is not None:
            matcher.accept_token(token.item())
        matcher.fill_next_token_bitmask(mask)
        xgrammar.apply_token_bitmask_inplace(logits, mask)
        return logits

    return lambda: partial(step, xgrammar.GrammarMatcher(compiled))


def v2_step(constrained):
    def step(token, logits):
        if token is not None:
            constrained.feed(token)
        constrained.can_mask_logits()
        constrained.get_next(mask=True)
        return constrained.mask_logits(logits)

    constrained.begin("")
    return step


def v2_ours(constraint):
    return v2_step(exllamav2.ConstraintFilter(constraint, types.SimpleNamespace(pad_token_id=None)))


def v2_formatron(model, case):
    formatter = peers.formatter(model, case)
    return lambda: v2_step(FormatterFilter(None, model.tokenizer, formatter))


def v3_step(constrained):
    def step(token_id, logits):
        if token_id is not None:
            constrained.feed(token_id)
        return constrained.get_next_logit_mask()

    return step


def v3_llguidance(model, case):
    peers.ll_matcher(model, case)

    class Tokenizer:
        tokenizer, config, eos_token_id = model.tokenizer.backend_tokenizer, None, model.vocab.eos_ids[0]

    tokenizer = vars(model).setdefault("v3_tokenizer", Tokenizer)
    start = partial(LLGuidanceFilter, tokenizer, llg_grammar=peers.ll_grammar(case))
    start()
    return lambda: v3_step(start())


loaded = cache(llama)  # a sampler points into its model, which must outlive it


def gbnf_sampler(model, case):
    if case.grammar.kind != "json_schema" or len(case.rows[0]) > 60:
        raise Unsupported  # a step takes it many milliseconds
    with peers.may_refuse():
        gbnf = llama_cpp.llama_grammar.json_schema_to_gbnf(case.grammar.source)

    def step(sampler, ids, logits):
        if len(ids) > len(PROMPT):
            llama_cpp.llama_sampler_accept(sampler, int(ids[-1]))
        data = logits.base.ctypes.data_as(llama_cpp.llama_token_data_p)
        llama_cpp.llama_sampler_apply(sampler, ctypes.byref(llama_cpp.llama_token_data_array(data, len(logits), -1)))
        return logits

    def start():
        sampler = llama_cpp.llama_sampler_init_grammar(loaded(model.path)._model.vocab, gbnf.encode(), b"root")
        if not sampler:
            raise Unsupported
        return partial(step, sampler)

    return start


def mlx_step(new_processor):
    """mlx-lm calls a processor for each row. The arrays are converted outside the clock, in `arguments`."""
    processors = defaultdict(new_processor)

    def step(ids, logits):
        mx.eval(masked := [processors[row](ids[row], logits[row]) for row in range(len(ids))])
        return np.asarray(masked[0])

    return step


def mlx_llguidance(model, case):
    """Outlines' and llguidance's own MLX code needs Metal, so this goes through NumPy, as our hook does."""
    start = bare_llguidance(llguidance.numpy, llama_token)(model, case)

    def processor(step, ids, logits):
        return mx.array(step(np.array(ids), np.array(logits)))

    return lambda: mlx_step(lambda: partial(processor, start()))


def rwkv_ours(constraint):
    """What `generate` does around the pipeline's sampler."""
    generation = Generation(constraint.matcher())

    def step(token_id, logits):
        if token_id is not None:
            generation.feed(token_id)
        restrict(logits, [generation])
        return logits

    return step


ENGINES = {
    "transformers": {
        "vocabridge": ours(transformers.ConstraintLogitsProcessor),
        "Outlines (llguidance)": outlines,
        "xgrammar": xgrammar_processor,
        "Formatron": formatron_processor,
    },
    "ExLlamaV2": {
        "vocabridge": ours(v2_ours),
        "llguidance": bare_llguidance(llguidance.torch, v2_token),
        "xgrammar": bare_xgrammar,
        "Formatron": v2_formatron,
    },
    "ExLlamaV3": {
        "vocabridge": ours(lambda constraint: v3_step(exllamav3.ConstraintFilter(constraint, None))),
        "its LLGuidanceFilter": v3_llguidance,
    },
    "MLX": {
        "vocabridge": ours(lambda constraint: mlx_step(partial(mlx.ConstraintLogitsProcessor, constraint))),
        "llguidance": mlx_llguidance,
    },
    "RWKV": {"vocabridge": ours(rwkv_ours), "llguidance": bare_llguidance(llguidance.torch, lambda token: token)},
    "llama.cpp": {
        "vocabridge": ours(llamacpp.ConstraintLogitsProcessor),
        "llguidance": bare_llguidance(llguidance.numpy, llama_token),
        "its GBNF sampler": gbnf_sampler,
    },
}
