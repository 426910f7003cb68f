import json

import llguidance
import pytest
from walks import BACKENDS, taker

import vocabridge as vb
from vocabridge.backends.llguidance import engine_vocabulary
from vocabridge.conformance.backend import CONTROL, EOS, OTHER_EOS, PAD, VOCAB, accept, allowed, token


def matcher_for(grammar):
    return vb.Constraint(grammar, VOCAB, "llguidance").matcher()


@pytest.mark.parametrize(
    "grammar",
    [
        vb.Grammar.lark('// a list\nstart: ITEM ("," ITEM)*\nITEM: /[x-z]+/ // no newline at the end'),
        vb.Grammar.lark('\ufeff// a list\r\nstart: ITEM ("," ITEM)*\r\nITEM: /[x-z]+/\r\n'),
        vb.Grammar.gbnf('# a list\nroot ::= item ("," item)*\nitem ::= [x-z]+'),
        vb.Grammar.gbnf('\ufeff# a list\r\nroot ::= item ("," item)*\r\nitem ::= [x-z]+\r\n'),
    ],
)
def test_context_free_grammars(grammar):
    matcher = accept(matcher_for(grammar), *b"xy,")
    assert allowed(matcher) == {*b"xyz", token(b"x")}
    assert accept(matcher, ord("z"), EOS).result() == "xy,z"


def test_a_mask_from_before_a_rollback_is_not_given_to_another_text():
    vocab = vb.Vocabulary([b"</s>", b"a", b"b", b"<", b"x", b">1", b">2"], 0)
    matcher = vb.Constraint(vb.Grammar.lark('start: "a" TAG "1" | "b" TAG "2"\nTAG: /<x*>/'), vocab).matcher()
    for path, ending in ([2, 3], 6), ([1, 3, 4], 5), ([2, 3, 4], 6):
        matcher.reset()
        assert vb.allowed_ids(accept(matcher, *path).mask()).tolist() == [4, ending]


def test_a_json_string_takes_duplicates_but_no_special_tokens():
    ids = allowed(accept(matcher_for(vb.Grammar.json_schema({"type": "string"})), ord('"')))
    assert ids >= {ord("x"), token(b"x")}
    assert not ids & {PAD, CONTROL, EOS}


def test_a_forced_json_key_takes_duplicates():
    schema = {"type": "object", "properties": {"x": {}}, "required": ["x"], "additionalProperties": False}
    assert allowed(accept(matcher_for(vb.Grammar.json_schema(schema)), *b'{"')) == {ord("x"), token(b"x")}


def test_a_finished_boolean_allows_only_eos():
    matcher = accept(matcher_for(vb.Grammar.json_schema({"type": "boolean"})), *b"true")
    assert allowed(matcher) == allowed(matcher) == {EOS, OTHER_EOS}
    assert matcher.result() is True


@pytest.mark.parametrize("limit", [0, 1, 8])
@pytest.mark.parametrize("before", [b"{", b'{"a"', b'{"a":', b'{"a":1', b'{"a":[1,'])
def test_whitespace_is_bounded(limit, before):
    matcher = accept(matcher_for(vb.Grammar.json_schema({"type": "object"}, max_whitespace=limit)), *before)
    assert matcher.validate(b" \n" * 9) == limit


def test_whitespace_is_bounded_inside_a_token():
    vocab = vb.Vocabulary([b"</s>", b'["', b"\\", b'",  ', b'",   ', b"   ", b" ", b"1"], 0)
    matcher = vb.Constraint(vb.Grammar.json_schema({}, max_whitespace=2), vocab, "llguidance").matcher()
    assert allowed(accept(matcher, 1, 2)) >= {3, 4}
    assert allowed(accept(matcher, 4)) & {3, 4, 5} == {3, 5}
    assert allowed(accept(matcher, 3)) & {5, 6, 7} == {7}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [
        (r'root ::= "\x41\u00e9\U0001F600\[\"/" [\x00-\x1f\]-]', 'Aé😀["/]', 'Aé😀["/a'),
        ("root ::= . [a&&b~^] [^^]", "\n&a", "\n&^"),
        ('root ::= "a"{2} "b"{1,} "c"{ 0, 2 }', "aabbcc", "aabccc"),
        ('root ::= (\n "a" # one\n | "b"\n) |\n "c" | Fo-o\nFo-o ::= fo_o\nfo_o ::= "d" |', "d", "dd"),
        ('root ::= word "a" root?\nword ::= [a-z]+', "baca", "bab"),
        ('root ::= "(" root ")" | "ab" "c" | "a" "bd" root', "(abdabc)", "(abd)"),
    ],
)
def test_gbnf_means_what_it_does_in_llama_cpp(backend, grammar, good, bad):
    matcher = vb.Constraint(vb.Grammar.gbnf(grammar), VOCAB, backend).matcher()
    assert matcher.validate([*bad.encode(), EOS]) <= len(bad.encode())
    assert accept(matcher, *good.encode(), EOS).result() == good


def test_whitespace_in_strings_is_free():
    text = json.dumps({"a": " " * 20}, separators=(",", ":"))
    assert accept(matcher_for(vb.Grammar.json_schema({}, max_whitespace=0)), *text.encode()).can_stop


def test_json_inside_lark_means_what_it_does_elsewhere():
    schema = json.dumps({"properties": {"a": {"type": "integer"}}, "description": "%json }"})
    takes = taker(vb.Grammar.lark(f'// %json\nstart: "%json" value /%json/\nvalue: %json {schema}'))
    texts = ['{"a": 1}', r'{"\u0061":"x"}', '{"a":' + " " * 65 + "1}"]
    assert [takes(f"%json{text}%json") for text in texts] == [True, False, False]


def test_lark_can_name_a_special_token():
    matcher = matcher_for(vb.Grammar.lark('start: "a" <end> /[a-c]/'))
    assert allowed(accept(matcher, ord("a"))) == {CONTROL}
    assert accept(matcher, CONTROL, ord("b"), EOS).result() == "a<end>b"


def test_lark_can_name_one_eos_at_one_place():
    matcher = accept(matcher_for(vb.Grammar.lark('start: "a" <|end|> | "ac"')), ord("a"))
    assert allowed(matcher) == {OTHER_EOS, ord("c")}
    assert accept(matcher, OTHER_EOS).is_finished
    assert matcher.result() == "a"
    matcher.rollback(1)
    assert allowed(matcher) == {OTHER_EOS, ord("c")}


@pytest.mark.parametrize(
    ("grammar", "cause"),
    [
        (vb.Grammar.lark("start: missing"), "missing"),
        (vb.Grammar.lark("start: <|nothing|>"), "nothing"),
        (vb.Grammar.gbnf("root ::= missing"), "missing"),
        (vb.Grammar.gbnf('root ::= "a"\nx ::= <[99999]>'), "no token 99999"),
        (vb.Grammar.json_schema({"type": "nope"}), "nope"),
        (vb.Grammar.json_schema(False), "(?i)unsatisfiable"),
        (vb.Grammar.json_schema({"uniqueItems": True, "x-guidance": {"lenient": True}}), "uniqueItems"),
        (vb.Grammar.kbnf('start ::= "a";'), "backend='kbnf'"),
    ],
)
def test_bad_grammars_name_their_cause(grammar, cause):
    with pytest.raises(vb.GrammarError, match=cause):
        vb.Constraint(grammar, VOCAB, "llguidance")


def test_the_engine_vocabulary_drives_bare_llguidance():
    tokenizer = engine_vocabulary(VOCAB)
    assert (tokenizer.vocab_size, tokenizer.eos_tokens) == (VOCAB.size, [EOS, OTHER_EOS])
    matcher = llguidance.LLMatcher(tokenizer, llguidance.grammar_from("regex", "name="))
    assert matcher.compute_ff_tokens() == [token(b"name"), ord("=")]
