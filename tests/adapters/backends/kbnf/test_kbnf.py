import logging

import kbnf
import pytest
from walks import unshared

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
    matcher = matcher_for('start ::= "(" x ")"; x ::= y "ac" | ""; y ::= x;')  # only kbnf can follow this
    accept(matcher, ord("("), *b"ac" * backend._MASKS_PER_MASKER, ord("a"))
    assert allowed(matcher) == {ord("c")}


def test_a_file_with_a_byte_order_mark_and_crlf():
    assert accept(matcher_for('\ufeff(* hi *)\r\nstart ::= "a"\r\n  x;\r\nx ::= "c";\r\n'), *b"ac").result() == "ac"


@pytest.mark.parametrize("tail", ['"c" #"(cc)+" | "d"', '#"c(cc)+"', '"ccccc"', '"cc" "ccc"', 't; t ::= #"c{5,9}"'])
def test_rules_that_share_a_tail_keep_their_own_masks(tail):
    grammar = f'start ::= a "1" | b "2"; a ::= "x" s | "z"; b ::= "y" s | "w"; s ::= {tail};'
    vocab = vb.Vocabulary([b"</s>", b"x", b"y", b"c", b"c1", b"c2"], 0)
    for first, last in (1, 4), (2, 5):
        assert vb.allowed_ids(accept(matcher_for(grammar, vocab), first, 3, 3, 3, 3).mask()).tolist() == [3, last]


def test_properties_with_one_pattern_keep_their_own_masks():
    fields = {name: {"type": "string", "pattern": "^x*$"} for name in "ab"}
    schema = {"type": "object", "properties": fields, "required": ["a", "b"], "additionalProperties": False}
    vocab = vb.Vocabulary([b"</s>", b'{"a":"', b"x", b'","b":"', b'"}'], 0)
    matcher = accept(vb.Constraint(vb.Grammar.json_schema(schema), vocab, "kbnf").matcher(), 1, 2, 2)
    assert vb.allowed_ids(matcher.mask()).tolist() == [2, 3]
    assert vb.allowed_ids(accept(matcher, 3, 2, 2).mask()).tolist() == [2, 4]


@pytest.mark.parametrize("length", [1, 1001])
def test_a_substring_is_whole_characters(length):
    matcher = matcher_for(f'start ::= #substrs"a{"é" * length}" ".";')
    assert allowed(matcher) == {ord("a"), 0xC3, ord(".")}
    assert allowed(accept(matcher, 0xC3)) == {0xA9}


def test_a_complement_is_whole_characters():
    assert allowed(accept(matcher_for('start ::= #ex"stop" "stop";'), 0xC3)) == set(range(0x80, 0xC0))


def test_a_rule_that_never_ends_is_never_begun():
    assert allowed(matcher_for('start ::= "a" | "c" x; x ::= x "b";')) == {ord("a")}


def test_rollbacks_to_either_side_of_a_checkpoint():
    grammar = vb.Grammar.regex("(ab|cd)*")
    matcher = accept(vb.Constraint(grammar, VOCAB, unshared("kbnf")).matcher(), *b"ab" * 400, ord("c"))
    for count, more, expected in (1, b"abc", b"d"), (2, b"", b"b"), (0, b"bcda", b"b"), (701, b"c", b"d"):
        matcher.rollback(count)
        assert allowed(accept(matcher, *more)) == set(expected)


def test_a_checkpoint_serves_more_than_once():
    matcher = accept(vb.Constraint(vb.Grammar.regex("(abc)*"), VOCAB, unshared("kbnf")).matcher(), *b"abc" * 200)
    for _ in range(4):
        assert allowed(accept(matcher, *b"ab")) == {ord("c")}
        matcher.rollback(2)


@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [
        (r"""start = "\x41\101\u0041\u{1F600}\U0001F600", '\'\/\n';""", "AAA😀😀'/\n", "B"),
        ('start ::= "a"; start ::= ["b"] {"c"} ("d" | "e")+ ".";', "ccde.", "bb"),
        ('start ::= #e"(a|b)*bb" ".";', "abb.", "abbb"),
        ('start ::= #"(?x)a b #c" #"(?i)k[x-z]" #"[[:alpha:]&&[^a]]";', "abKYb", "abkxa"),
        (r'start ::= #"(?m)^a*$\\n?^" ".";', "aa\n.", "aa."),
        ('start ::= a "."; a ::= b | "x"; b ::= a | "y";', "y.", "xy"),
        ('start ::= "<" #e"a*" ">";', "<a>", "<>"),
        (r'start ::= #ex"\\w{2}!" ".";', "a!.", "ab!"),
        (r'start ::= "=" #json"{\"enum\": [2, 3]}" ".";', "= 2.", "=4"),
    ],
)
def test_syntax(grammar, good, bad):
    assert matcher_for(grammar).validate(good.encode()) == len(good.encode())
    assert matcher_for(grammar).validate(bad.encode()) == len(bad) - 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\nstart ::= missing;", "line 2.*'missing' is not defined"),
        ('start ::= "a" start;', "no text matches"),
        ('x ::= "a";', "no rule named 'start'"),
        ('start ::= x\nx ::= "a";', "line 2.*expected ';'"),
        ('start ::= "a', "expected '\"'"),
        (r'start ::= #"\d";', "backslashes doubled"),
        ('\n\nstart ::= #"a{2,1}";', "line 3.*wrong order"),
        (r'start ::= #"\\p{Nope}";', "Nope"),
        (r'start ::= "\ud800";', "not a character"),
    ],
)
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
