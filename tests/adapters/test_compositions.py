import pickle
import random
from datetime import date

import pydantic
import pytest
from walks import BACKENDS, BYTES, after, allowed, random_token, taker

import vocabridge as vb
from vocabridge import Grammar
from vocabridge.engines.vllm import ConstrainedRequest
from vocabridge.formatron import FormatterBuilder


class Pet(pydantic.BaseModel):
    name: str
    born: date


WORD, NUMBER = Grammar.regex("[a-z]+"), Grammar.json_schema(int)
PET = '{"name": "Rex", "born": "2020-02-29"}'
REX = Pet(name="Rex", born=date(2020, 2, 29))
NESTED = Grammar.gbnf('root ::= "(" root? ")"')
CASES = [
    (Grammar.sequence("a.*", WORD), "a.*bc", "a.*bc", "aabc"),
    (Grammar.sequence("Pet: ", Grammar.json_schema(Pet).named("pet")), f"Pet: {PET}", {"pet": REX}, "Pet: {}"),
    (Grammar.sequence(WORD.named("word"), "s", NUMBER.named("n")), "cats12", {"word": "cat", "n": 12}, "cat12"),
    (Grammar.one_of(NUMBER, WORD, "?"), "-4", -4, "4a"),
    (Grammar.repeat(Grammar.sequence(NUMBER.named("n"), ";"), 1, 2), "1;20;", {"n": [1, 20]}, "1;2;3;"),
    (Grammar.repeat(Grammar.choice(["ab", "c"])), "cabc", ["c", "ab", "c"], "ca"),
    (
        Grammar.sequence(Grammar.text(until=["</t>", "!"]).named("thought"), "</t>", NESTED.named("brackets")),
        "a </ é</t>(())",
        {"thought": "a </ é", "brackets": "(())"},
        "a!</t>()",
    ),
    (Grammar.sequence(Grammar.text().named("a"), ":", Grammar.text().named("b")), "x:y:z", {"a": "x", "b": "y:z"}, "x"),
    (
        Grammar.sequence(WORD.named("a"), "=", NUMBER.named("b")).named("pair"),
        "x=1",
        {"pair": {"a": "x", "b": 1}},
        "x=",
    ),
]
SPECIAL = vb.Vocabulary([*BYTES.tokens, b"<call>", b"<think>"], 256, special_ids=[257])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("grammar", "text", "result", "wrong"), CASES)
def test_each_part_keeps_its_meaning_and_its_result(grammar, text, result, wrong, backend):
    assert after(grammar, text, backend).result() == grammar.parse(text) == result
    assert not taker(grammar, backend)(wrong)


@pytest.mark.parametrize("grammar", [case[0] for case in CASES])
def test_all_backends_give_the_same_masks(grammar):
    rng = random.Random(0)
    for _ in range(3):
        matchers = [vb.Constraint(grammar, BYTES, backend).matcher() for backend in BACKENDS]
        for _ in range(40):
            assert allowed(matchers[0]) == allowed(matchers[1]) == allowed(matchers[2])
            token_id = random_token(rng, BYTES, allowed(matchers[0]))
            for matcher in matchers:
                matcher.accept_token(token_id)


@pytest.mark.parametrize(("grammar", "text", "result", "wrong"), CASES)
def test_a_composition_travels(grammar, text, result, wrong):
    assert after(pickle.loads(pickle.dumps(grammar)), text).result() == result
    takes = taker(ConstrainedRequest.from_json(ConstrainedRequest(grammar).to_json()).grammar)
    assert (takes(text), takes(wrong)) == (True, False)


@pytest.mark.parametrize("backend", ["automaton", "llguidance"])
@pytest.mark.parametrize(
    ("grammar", "first"),
    [
        (Grammar.sequence(Grammar.token("<call>"), "a"), [257]),
        (Grammar.sequence(Grammar.token(258), "a"), [258]),
        (Grammar.sequence("<call>", "a"), [ord("<")]),
        (Grammar.gbnf('root ::= <[1]> "a"'), [1]),
        (Grammar.gbnf('root ::= <think> "a"'), [258]),
        (Grammar.gbnf('root ::= !<think> "a"'), list(range(256))),
    ],
)
def test_only_a_named_token_is_a_token(grammar, first, backend):
    assert allowed(vb.Constraint(grammar, SPECIAL, backend).matcher()) == first


@pytest.mark.parametrize("finish_within", [None, 3])
@pytest.mark.parametrize("backend", ["automaton", "llguidance"])
def test_a_named_token_at_which_the_engine_stops_can_only_end_the_text(backend, finish_within):
    call = Grammar.token("<call>")
    grammar = Grammar.one_of(Grammar.sequence("a", call), Grammar.sequence(call, "b"))
    matcher = vb.Constraint(grammar, SPECIAL, backend).matcher(stop_ids=[257], finish_within=finish_within)
    assert allowed(matcher) == [ord("a")]
    for token_id in ord("a"), 257:
        matcher.accept_token(token_id)
    assert (matcher.is_finished, matcher.text) == (True, "a")


def test_lark_names_an_added_token_that_is_not_special():
    assert vb.Constraint(Grammar.lark('start: <think> "a"'), SPECIAL).matcher().validate([258, ord("a"), 256]) == 3


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: vb.Constraint(Grammar.token("<call>"), SPECIAL, "kbnf"), "knows only text"),
        (lambda: vb.Constraint(Grammar.token("<none>"), SPECIAL), "no token '<none>'"),
        (lambda: Grammar.sequence(Grammar.lark('start: "a"')), "cannot be a part"),
        (lambda: Grammar.sequence(int), "Grammar.json_schema"),
        (lambda: Grammar.repeat("a", 2, 1), "least <= most"),
        (lambda: Grammar.text(until=""), "none of them empty"),
        (Grammar.one_of, "at least one"),
    ],
)
def test_bad_compositions_name_their_cause(build, cause):
    with pytest.raises(vb.GrammarError, match=cause):
        build()


def test_the_value_so_far():
    assert after(Grammar.json_schema(Pet), PET[:12]).partial() == {"name": "Re"}
    assert after(Grammar.json_schema(Pet), "").partial() is None
    assert after(WORD, "ab").partial() == "ab"
    matcher = after(CASES[1][0], f"Pet: {PET[:12]}")
    assert matcher.partial() == {"pet": {"name": "Re"}}
    matcher.rollback(2)
    matcher.accept_token(ord("M"))
    assert matcher.partial() == {"pet": {"name": "M"}}


def test_a_templates_captures_so_far():
    builder = FormatterBuilder()
    builder.append_line(f"{builder.regex('[a-z]+', capture_name='a')} {builder.regex('[0-9]+', capture_name='b')}")
    captures = after(Grammar.formatron(builder), "abc 1").partial()
    assert (captures["a"][0], captures["b"][0]) == ("abc", "1")
