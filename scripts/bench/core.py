"""The parts of a step, and the other features, each against its bare backend or nearest peer."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import llguidance.numpy
import llguidance.torch
import numpy as np
import peers
import torch
import xgrammar
from timing import Stopwatch, Table, Unsupported, forget_grammars, new_server, race
from tqdm import tqdm
from workloads import gbnf_cases, record_cases, regex_cases

import vocabridge as vb

BACKENDS = ("automaton", "llguidance", "kbnf")


def walk(matcher, ids):
    for token_id in ids:
        yield matcher.mask()
        matcher.accept_token(token_id)


def apply(model, cases):
    def masks(case):
        try:
            with peers.may_refuse():
                return list(walk(peers.constraint(model, case).matcher(), case.rows[0]))
        except Unsupported:
            return []

    def contestant(function, fresh, as_mask, masks):
        logits = fresh.clone() if isinstance(fresh, torch.Tensor) else fresh.copy()
        function(logits, as_mask(np.zeros_like(masks[0])[None]))  # torch.compile's pause is not counted
        vb.set_cache_size()
        for stage in ("cold", "cached"):
            watch = Stopwatch()
            for mask in masks:
                logits[:] = fresh
                watch(function, logits, as_mask(mask[None]))
            yield stage, watch.laps

    documents = list(filter(None, map(masks, cases[:30])))
    for dtype in (np.float32, np.float16, torch.float32, torch.float16, torch.bfloat16):
        fresh = torch.randn(1, model.vocab.size)
        if isinstance(dtype, torch.dtype):
            fresh, as_mask = fresh.to(dtype), torch.from_numpy
            functions = {
                "llguidance": llguidance.torch.apply_token_bitmask_inplace,
                "xgrammar": xgrammar.apply_token_bitmask_inplace,
                "filling the row": lambda logits, _: logits.fill_(-np.inf),
            }
        else:
            fresh, as_mask = fresh.numpy().astype(dtype), np.asarray
            functions = {
                "llguidance": llguidance.numpy.apply_token_bitmask_inplace,
                "filling the row": lambda logits, _: logits.fill(-np.inf),
            }
        contestants = {"vocabridge": partial(contestant, vb.apply_mask, fresh, np.asarray)}
        contestants |= {name: partial(contestant, each, fresh, as_mask) for name, each in functions.items()}
        race(f"apply_mask {model.name} {getattr(dtype, '__name__', dtype)}", contestants, documents)


def masks_and_accepts(model, backend, case):
    """A contestant, for one of our backends or for `"bare"` llguidance."""

    def our_step(matcher, token_id):
        matcher.mask()
        matcher.accept_token(token_id)

    def bare_step(matcher, token_id):
        matcher.compute_bitmask()
        if not matcher.consume_token(token_id):
            raise Unsupported

    forget_grammars(model)
    compiling = Stopwatch()
    if backend == "bare":
        start, step = compiling(peers.ll_matcher, model, case).deep_copy, bare_step
    else:
        start, step = compiling(peers.constraint, model, case, backend).matcher, our_step
    for stage, [ids] in case.stages.items():
        watch, matcher = Stopwatch(), start()
        with peers.may_refuse():
            for token_id in ids:
                watch(step, matcher, token_id)
        yield stage, watch.laps
        if stage == "cold":
            yield "compile and first document", [sum(compiling.laps + watch.laps)]


def first_document(model, cases):
    contestants = {
        "vocabridge": partial(masks_and_accepts, model, None),
        "bare llguidance": partial(masks_and_accepts, model, "bare"),
    }
    peers.ll_tokenizer(model)
    for name, warm_up in {"a new process": record_cases(model, 1, 3), "after other schemas": model.other_cases}.items():
        new_server(model, warm_up)
        race(f"mask and accept {model.name}, {name}", contestants, cases)


def backends(model, cases):
    contestants = {backend: partial(masks_and_accepts, model, backend) for backend in BACKENDS}
    for name, workload in {"schemas": cases[:30], "regexes": regex_cases(model), "GBNF": gbnf_cases(model)}.items():
        new_server(model, model.other_cases)
        for contestant in contestants.values():
            list(contestant(*record_cases(model, 1, 3)))  # each builds its form of the vocabulary once
        race(f"backends {model.name} {name}", contestants, workload)


def features(model, cases):
    for backend in BACKENDS:
        for length in (50, 5000):
            [case] = record_cases(model, 1, length + 4)
            constraint, ids = peers.constraint(model, case, backend), case.rows[0]
            table = Table(f"features {model.name} {backend} at token {length}")
            for name, action in _actions(constraint, ids).items():
                watch = Stopwatch()
                for _ in range(200):
                    watch(action)
                table.add(name, 0, watch.laps[1:])
            table.show()


def _actions(constraint, ids):
    matcher, thinking = constraint.matcher(), constraint.matcher(start_after="</think>")
    for token_id in ids[:-4]:
        matcher.accept_token(token_id)

    def draft_and_roll_back():
        for _ in walk(matcher, ids[-4:]):
            pass
        matcher.rollback(4)

    def from_scratch():
        grammar = vb.Grammar.json_schema(constraint.grammar.source)
        vb.Constraint(grammar, constraint.vocab, constraint.backend).matcher().mask()

    return {
        "new matcher and first mask": lambda: constraint.matcher().mask(),
        "the same from the schema's text": from_scratch,
        "4 steps and a rollback": draft_and_roll_back,
        "validate 4 tokens": lambda: matcher.validate(ids[-4:]),
        "fork": matcher.fork,
        "forced_tokens": matcher.forced_tokens,
        "a step before start_after": lambda: (thinking.mask(), thinking.accept_token(ids[3])),
    }


def soak(model, cases):
    """10,000 requests over 1,000 schemas on 4 threads: the memory in use, and whether masks match a serial run."""

    def request(number):
        key = f"field{number * 7919 % 1000}"
        schema = {"type": "object", "properties": {key: {"type": "string"}}, "required": [key]}
        matcher = vb.Constraint(vb.Grammar.json_schema(schema), model.vocab, backend).matcher()
        masks = walk(matcher, model.encode(json.dumps({key: model.words[number]})))
        return hashlib.sha1(b"".join(masks)).digest()

    for backend in BACKENDS:
        digests, megabytes = [], []
        with ThreadPoolExecutor(4) as pool:
            for start in tqdm(range(0, 10_000, 2000), f"soak {backend}", leave=False):
                digests += pool.map(request, range(start, start + 2000))
                megabytes.append(int(Path("/proc/self/statm").read_text().split()[1]) * 4096 // 10**6)
        same = all(request(number) == digests[number] for number in range(0, 10_000, 7))
        tqdm.write(f"\nsoak {model.name} {backend}: MB after each 2,000 requests {megabytes}; same as serial: {same}")
