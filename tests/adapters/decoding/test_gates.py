import gc
import weakref

import pytest
from walks import BACKENDS, BYTES

import vocabridge as vb
from vocabridge.decoding import gates, remainders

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
    assert allowed(matcher) == {b"a", b" ", b" a", b" ab"}


def test_gates_keep_no_evicted_grammar_alive():
    constraint = vb.Constraint(vb.Grammar.regex("ab"), VOCAB, leading_space=True)
    for marker in (None, ": ", 1):
        constraint.matcher(start_after=marker).mask()
    compiled = weakref.ref(constraint._compiled)
    del constraint
    vb.set_cache_size()
    gc.collect()
    assert compiled() is None


def written(grammar, text, **options):
    matcher = vb.Constraint(grammar, BYTES).matcher(**options)
    for byte in text.encode():
        matcher.accept_token(byte)
    return matcher


@pytest.mark.parametrize("marker", ["</think>", "</think>\n\n", ["<done>", "</think>"], [ord(">"), "zz"]])
@pytest.mark.parametrize("gap", ["", "\n", "\n\n", " \r\n\t"])
def test_whitespace_may_follow_a_marker(marker, gap):
    matcher = written(vb.Grammar.json_schema(list[int]), f"hm</thi</think>{gap}", start_after=marker)
    assert (matcher.validate(b"x"), matcher.validate(b"[1]")) == (0, 3)


def test_the_whitespace_after_a_marker_is_bounded():
    matcher = written(vb.Grammar.regex("a"), "!", start_after="!")
    assert matcher.validate(b" " * 100) == gates.MAX_PADDING_TOKENS


@pytest.mark.parametrize(("marker", "text"), [("!", "\n\n a"), ("!\n", "\n a"), ("!\n\n\n", " a")])
def test_whitespace_that_a_grammar_can_begin_with_is_its_own(marker, text):
    assert written(vb.Grammar.regex("(?s).+"), "!\n\n a", start_after=marker).result() == text


def test_the_first_marker_to_end_counts():
    assert written(vb.Grammar.regex(".*"), "abcd", start_after=["abcd", "bc"]).result() == "d"


def test_text_that_a_token_carries_past_a_marker_is_kept():
    matcher = vb.Constraint(vb.Grammar.regex("a"), VOCAB).matcher(stop_ids=TOKENS.index(b"a"), start_after=":")
    matcher.accept_token(TOKENS.index(b": a"))
    matcher.accept_token(0)
    assert matcher.result() == "a"


@pytest.mark.parametrize(
    ("pattern", "leading_space", "expected"),
    [("b", None, {b"b", b" ", b" b"}), ("b", False, {b"b"}), (" b", None, {b" ", b" b"}), (" b", True, {b" "})],
)
def test_by_default_a_space_is_dropped_where_the_tokenizer_drops_it(pattern, leading_space, expected):
    vocab = vb.Vocabulary(TOKENS, 0, 1, 40, drops_leading_space=True)
    assert allowed(vb.Constraint(vb.Grammar.regex(pattern), vocab, leading_space=leading_space).matcher()) == expected
    assert allowed(vb.Constraint(vb.Grammar.regex("b"), VOCAB).matcher()) == {b"b"}
