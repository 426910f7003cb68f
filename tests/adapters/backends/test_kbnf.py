import logging

import kbnf
import pytest

import vocabridge as vb
from vocabridge.backends import kbnf as backend
from vocabridge.conformance.backend import EOS, OTHER_EOS, VOCAB, accept, allowed, token


def matcher_for(text, vocab=VOCAB):
    return vb.Constraint(vb.Grammar.kbnf(text), vocab).matcher()


def test_kbnf_is_done_at_the_first_complete_match():
    matcher = matcher_for('start ::= #"[0-9]*";')
    assert not matcher.can_stop
    assert allowed(accept(matcher, ord("1"))) == {EOS, OTHER_EOS}


def test_a_token_that_passes_a_match_does_not_end_the_text():
    matcher = accept(matcher_for('start ::= "a" | "abc";'), token(b"ab"))
    assert allowed(matcher) == {ord("c")}


def test_a_complement_keeps_tokens_that_end_it():
    filler = [b"w%d" % number for number in range(1200)]  # kbnf builds its regex tables from 1,000 tokens up
    vocab = vb.Vocabulary([b"</s>", b"hm", b" stop", b" dystop", b"stops", *filler], 0)
    matcher = accept(matcher_for('start ::= #ex"stop" "stop";', vocab), 1)
    assert vb.allowed_ids(matcher.mask()).tolist()[:4] == [1, 2, 3, 5]
    assert accept(matcher, 3, 0).result() == "hm dystop"


def test_a_rejected_token_does_not_hide_others_with_its_first_byte():
    vocab = vb.Vocabulary([b"</s>", b"a!", b"ab;", *(b"w%d" % number for number in range(1200))], 0)
    matcher = matcher_for('start ::= #"a[a-z]" ";" | "x";', vocab)
    assert allowed(matcher) == {2}


def test_a_masker_retires_without_losing_its_place():
    matcher = matcher_for('start ::= "(" #"(ac)*" ")";')
    accept(matcher, ord("("), *b"ac" * backend._MASKS_PER_MASKER, ord("a"))
    assert allowed(matcher) == {ord("c")}


def test_a_file_with_a_byte_order_mark_and_crlf():
    assert accept(matcher_for('\ufeff(* hi *)\r\nstart ::= "a"\r\n  x;\r\nx ::= "c";\r\n'), *b"ac").result() == "ac"


@pytest.mark.parametrize(("text", "cause"), [("start ::= missing;", "missing"), ('x ::= "a";', "start")])
def test_bad_grammars_name_their_cause(text, cause):
    with pytest.raises(vb.GrammarError, match=cause):
        matcher_for(text)


def test_lark_is_refused():
    with pytest.raises(vb.GrammarError, match="backend='llguidance'"):
        vb.Constraint(vb.Grammar.lark('start: "a"'), VOCAB, "kbnf")


def test_the_engine_vocabulary_drives_bare_kbnf_quietly(caplog):
    vocab = vb.Vocabulary([b"x", b"x", b"x", b"", b"</s>"], eos_ids=4, special_ids=0)
    with caplog.at_level(logging.WARNING):
        engine = kbnf.Engine('start ::= #".+";', backend.engine_vocabulary(vocab))
    engine.compute_allowed_token_ids()
    assert engine.get_allowed_token_ids_from_last_computation() == [1, 2]
    assert not caplog.records
