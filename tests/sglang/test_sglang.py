"""SGLang's own plug-in loader, backends and masking. The decoding loop is ours, as its server needs a GPU."""

import json

import pytest
import sglang_cpu  # noqa: F401
import transformers
from matrix import Matrix, bias_row
from models import SMOLLM2
from sglang.srt.arg_groups.choices import GRAMMAR_BACKEND_CHOICES
from sglang.srt.constrained.base_grammar_backend import InvalidGrammarObject, create_grammar_backend
from sglang.srt.plugins import load_plugins
from sglang.srt.runtime_context import get_context
from sglang.srt.sampling.grammar_mask import build_grammar_mask

import vocabridge as vb
from vocabridge.conformance.engine import MAX_TOKENS, Outcome
from vocabridge.engines.generation import Generation
from vocabridge.engines.sglang import Grammar


def decode(grammars, logits):
    """Each row's tokens, and the error with which it was aborted."""
    written, errors = [[] for _ in grammars], [None] * len(grammars)
    for _ in range(MAX_TOKENS):
        scores = logits.repeat(len(grammars), 1)
        build_grammar_mask(grammars, vocab_size=len(logits), device="cpu").apply(scores)
        for row, token_id in enumerate(scores.argmax(-1).tolist()):
            if not errors[row] and not grammars[row].is_terminated():
                try:
                    grammars[row].accept_token(token_id)
                    written[row].append(token_id)
                except ValueError as error:
                    errors[row] = error
    return written, errors


class Sglang:
    def __init__(self, folder):
        self.vocab = vb.load_vocabulary(folder)

    def run(self, requests, bias):
        grammars = [Grammar(Generation(each.constraint.matcher(start_after=each.start_after))) for each in requests]
        written, errors = decode(grammars, bias_row(bias, self.vocab.size))
        for grammar, error in zip(grammars, errors, strict=True):
            grammar.generation.error = error and error.__cause__
        return [Outcome(ids, grammar.generation.result) for ids, grammar in zip(written, grammars, strict=True)]


class TestMatrix(Matrix):
    @pytest.fixture(scope="class")
    @classmethod
    def engine(cls, folder):
        return Sglang(folder)


@pytest.fixture(scope="module")
def tokenizer():
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2)
    tokenizer.add_tokens(["<think>", "</think>"])
    return tokenizer


def backend_for(tokenizer, **flags):
    load_plugins()
    assert "vocabridge" in GRAMMAR_BACKEND_CHOICES
    with get_context().override_server_args(grammar_backend="vocabridge", **flags):
        return create_grammar_backend(None, tokenizer, len(tokenizer), {2})


def compiled(backend, *key, reasoning=False):
    return backend.get_cached_or_future_value(key, reasoning)[0].result()


def texts(tokenizer, grammars, *preferred):
    bias = {tokenizer.encode(text)[0]: 100 - rank for rank, text in enumerate(["<|im_end|>", *preferred])}
    return tokenizer.batch_decode(decode(grammars, bias_row(bias, len(tokenizer)))[0], skip_special_tokens=True)


def test_each_kind_in_one_batch(tokenizer):
    backend = backend_for(tokenizer, constrained_json_disable_any_whitespace=True)
    unique = {"items": {"enum": [1, 2]}, "uniqueItems": True, "minItems": 2, "type": "array"}
    tag = {"type": "structural_tag", "format": {"type": "const_string", "value": "9"}}
    keys = [("json", json.dumps(unique)), ("regex", "7"), ("ebnf", 'root ::= "8"'), ("structural_tag", json.dumps(tag))]
    grammars = [compiled(backend, *key) for key in keys]
    assert texts(tokenizer, grammars, "1", " ") == ["[1,2]", "7", "8", "9"]
    assert texts(tokenizer, [grammars[1].copy()]) == ["7"]


def test_a_bad_grammar_has_its_cause(tokenizer):
    refusal = compiled(backend_for(tokenizer), "regex", "(")
    assert isinstance(refusal, InvalidGrammarObject) and "invalid regex" in refusal.error_message


def test_the_grammar_waits_for_the_reasoning(tokenizer):
    grammar = compiled(backend_for(tokenizer, reasoning_parser="qwen3"), "regex", "7", reasoning=True)
    for token_id in tokenizer.encode("Hm</think>"):
        grammar.accept_token(token_id)
    assert texts(tokenizer, [grammar]) == ["7"]


def test_drafts_can_be_tried_and_taken_back(tokenizer):
    grammar = compiled(backend_for(tokenizer), "regex", "12")
    assert [grammar.try_accept_tokens(tokenizer.encode(text)) for text in ("13", "12")] == [False, True]
    grammar.rollback(1)
    assert texts(tokenizer, [grammar]) == ["2"]
    with pytest.raises(ValueError, match="rejected"):
        grammar.copy().accept_token(tokenizer.encode("3")[0])
