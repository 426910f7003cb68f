"""Time a step as SGLang's scheduler takes it (accept, build the batch's mask), beside SGLang's own backends."""

import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests" / "support"))

import peers
import sglang_cpu  # noqa: F401
from arguments import models_and_cases, schema_parser
from sglang.srt.constrained.base_grammar_backend import InvalidGrammarObject
from sglang.srt.constrained.llguidance_backend import GuidanceBackend
from sglang.srt.constrained.xgrammar_backend import XGrammarGrammarBackend
from sglang.srt.sampling.grammar_mask import build_grammar_mask
from timing import Stopwatch, Unsupported, forget_grammars, new_server, race
from workloads import record_cases

from vocabridge.engines.sglang import Backend


def contestant(model, backend, case):
    def step(grammars, tokens):
        for grammar, token_id in zip(grammars, tokens, strict=False):
            grammar.accept_token(token_id)
        build_grammar_mask(grammars, vocab_size=model.vocab.size, device="cpu")

    forget_grammars(model)
    with peers.may_refuse():
        compiled = backend.dispatch_json(case.grammar.source)
    if isinstance(compiled, InvalidGrammarObject):
        raise Unsupported
    for stage, rows in case.stages.items():
        watch, grammars = Stopwatch(), [compiled.copy() for _ in rows]
        with peers.may_refuse():
            for tokens in [(), *list(zip(*rows, strict=True))[:-1]]:
                watch(step, grammars, tokens)
        yield stage, watch.laps


if __name__ == "__main__":
    for model, cases in models_and_cases(schema_parser(__doc__).parse_args()):
        size, eos_ids = model.vocab.size, list(model.vocab.eos_ids)
        backends = {
            "vocabridge": Backend(model.tokenizer, size, set(eos_ids), None),
            "its llguidance": GuidanceBackend(model.tokenizer, n_vocab=size, eos_token_ids=set(eos_ids)),
            "its xgrammar": XGrammarGrammarBackend(model.tokenizer, size, eos_ids),
        }
        contestants = {name: partial(contestant, model, backend) for name, backend in backends.items()}
        new_server(model, model.other_cases)
        for each in contestants.values():
            list(each(*record_cases(model, 1, 50)))  # vocabularies are built once
        race(f"SGLang {model.name} schemas", contestants, cases)
        race(f"SGLang {model.name} 16×50 tokens", contestants, record_cases(model, 16, 50))
