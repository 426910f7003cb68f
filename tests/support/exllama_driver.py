"""What the tests of both ExLlamas do alike."""

from functools import cache

import torch
from exllama_cpu import run_jobs
from matrix import PROMPT, bias_row

import vocabridge as vb
from vocabridge.conformance.engine import MAX_TOKENS, Outcome


class Driver:
    def __init__(self, tokenizer, filter_class):
        self.tokenizer, self.filter_class = tokenizer, filter_class
        self.vocab = vb.load_vocabulary(tokenizer)
        self.bias = {}
        self.filter_for = cache(lambda r: filter_class(r.constraint, tokenizer, start_after=r.start_after))

    def score(self, last_id):
        return bias_row(self.bias, -(-self.tokenizer.config.vocab_size // 32) * 32)

    def prefer(self, *texts):
        """Make the model like these tokens, the first one most."""
        self.bias = {self.id(text): 100 - rank for rank, text in enumerate(texts)}

    def id(self, text):
        return self.vocab.ids_for(text.encode())[-1]

    def filter(self, pattern, **options):
        return self.filter_class(vb.Constraint(vb.Grammar.regex(pattern), self.vocab), self.tokenizer, **options)

    def job_options(self, filters, prompt=PROMPT, **options):
        ids = torch.tensor([vb.encode_prompt(self.tokenizer, prompt)])
        return {"input_ids": ids, "filters": filters, "max_new_tokens": MAX_TOKENS} | options

    def complete(self, filters, **options):
        """The last event of one job."""
        [(_, event)] = run_jobs(self.generator, [self.job(filters, **options)])
        return event

    def run(self, requests, bias):
        self.bias = bias
        filters = list(map(self.filter_for, requests))
        runs = run_jobs(self.generator, [self.job([each]) for each in filters])
        return [Outcome(ids, each.result) for (ids, _), each in zip(runs, filters, strict=True)]


def check_a_cut_off_job_and_one_with_a_budget(engine):
    engine.prefer("7")
    cut, short = engine.filter("7+;"), engine.filter("7+;", finish_within=4)
    assert cut.error is None
    for constrained in cut, short:
        engine.complete([constrained], max_new_tokens=5)
    assert "incomplete" in str(cut.error)
    assert (short.error, short.result(), short.was_shortened) == (None, "77;", True)
    open_ended = engine.filter("7+", finish_within=3)
    engine.complete([open_ended])
    assert (open_ended.result(), open_ended.was_shortened) == ("77", True)


def check_a_budget_that_depends_on_the_prompt(engine):
    options = {"start_after": "The answer:", "finish_within": 3}
    fitting, failing = engine.filter("12", **options), engine.filter("12", **options)
    run_jobs(engine.generator, [engine.job([failing]), engine.job([fitting], prompt="The answer:")])
    assert (fitting.result(), failing.text) == ("12", "")
    assert "too few" in str(failing.error)
