"""Time a step as vLLM's scheduler takes it (accept, fill the mask), beside vLLM's own backends."""

import os
import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests" / "support"))

from vllm_cpu import ENVIRONMENT

os.environ.update(ENVIRONMENT)  # before anything imports vLLM

import peers
import torch
from arguments import models_and_cases, schema_parser
from timing import Stopwatch, Unsupported, forget_grammars, new_server, race
from vllm.config import VllmConfig
from vllm.v1.structured_output.backend_guidance import GuidanceBackend
from vllm.v1.structured_output.backend_types import StructuredOutputOptions
from vllm.v1.structured_output.backend_xgrammar import XgrammarBackend
from workloads import record_cases

from vocabridge.engines.generation import Generation
from vocabridge.engines.vllm.grammars import Grammar


def ours(model, case):
    return Grammar(Generation(peers.constraint(model, case).matcher()))


def built_in(backend, case):
    with peers.may_refuse():
        return backend.compile_grammar(StructuredOutputOptions.JSON, case.grammar.source)


def contestant(model, new_grammar, bitmask, case):
    def step(grammar, tokens):
        if tokens and not grammar.accept_tokens("request", tokens):
            raise Unsupported
        grammar.fill_bitmask(bitmask, 0)

    forget_grammars(model)
    for stage, [ids] in case.stages.items():
        watch, grammar = Stopwatch(), new_grammar(case)
        for tokens in [[], *([token_id] for token_id in ids[:-1])]:
            watch(step, grammar, tokens)
        yield stage, watch.laps


if __name__ == "__main__":
    for model, cases in models_and_cases(schema_parser(__doc__).parse_args()):
        grammars = {"vocabridge": partial(ours, model)}
        for name, backend in {"its guidance": GuidanceBackend, "its xgrammar": XgrammarBackend}.items():
            grammars[name] = partial(built_in, backend(VllmConfig(), model.tokenizer, model.vocab.size))
        bitmask = torch.zeros(1, -(-model.vocab.size // 32), dtype=torch.int32)
        contestants = {name: partial(contestant, model, each, bitmask) for name, each in grammars.items()}
        new_server(model, model.other_cases)
        for each in contestants.values():
            list(each(*record_cases(model, 1, 50)))  # vocabularies are built once
        race(f"vLLM {model.name} schemas", contestants, cases)
        for length in (50, 5000):
            race(f"vLLM {model.name} 1×{length} tokens", contestants, record_cases(model, 1, length))
