import gc
import weakref

import pytest
from walks import BACKENDS

import vocabridge as vb
from vocabridge.decoding import remainders

TOKENS = [b"</s>", b"<t>", b"a", b"b", b":", b" ", b" a", b" ab", b" aba", b" b", b" abc", b": a", b": b", b" <t>"]
VOCAB = vb.Vocabulary(TOKENS, eos_ids=0, special_ids=1, size=40)  # no token can write the c of " abc"


@pytest.fixture(params=[0, 1000], ids=["compiled again", "walked"], autouse=True)
def route(request, monkeypatch):
    monkeypatch.setattr(remainders, "_MAX_WALKS", request.param)
    vb.set_cache_size()


def allowed(matcher):
    ids = vb.allowed_ids(matcher.mask()).tolist()
    assert ids == [token_id for token_id in range(VOCAB.size) if matcher.validate([token_id])]
    return {VOCAB[token_id] for token_id in ids}


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_spaced_token_is_allowed_if_its_rest_fits(backend):
    constraint = vb.Constraint(vb.Grammar.regex("(abc?|a)?"), VOCAB, backend, leading_space=True)
    assert allowed(constraint.matcher()) == {b"</s>", b"a", b" ", b" a", b" ab"}


def test_a_lark_grammar_can_still_name_a_special_token():
    constraint = vb.Constraint(vb.Grammar.lark('start: <t> | "b"'), VOCAB, leading_space=True)
    assert allowed(constraint.matcher()) == {b"<t>", b"b", b" ", b" b"}


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_token_may_run_past_a_marker_if_its_rest_fits(backend):
    matcher = vb.Constraint(vb.Grammar.regex("abc?"), VOCAB, backend).matcher(start_after=": ")
    assert set(TOKENS) - allowed(matcher) == {b"</s>", b": b"}
    matcher.accept_token(TOKENS.index(b":"))
    assert set(TOKENS) - allowed(matcher) == {b"</s>", b": b", b" aba", b" b", b" abc", b" <t>"}


def test_gates_keep_no_evicted_grammar_alive():
    constraint = vb.Constraint(vb.Grammar.regex("ab"), VOCAB, leading_space=True)
    for marker in (None, ": ", 1):
        constraint.matcher(start_after=marker).mask()
    compiled = weakref.ref(constraint._compiled)
    del constraint
    vb.set_cache_size()
    gc.collect()
    assert compiled() is None
