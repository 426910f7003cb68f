import json

import jsonschema
import pytest
from walks import BACKENDS, BYTES, after, allowed, taker

import vocabridge as vb
from vocabridge.automaton.lexemes import Lexemes
from vocabridge.automaton.states import Automaton
from vocabridge.readers.source import Source

INT = {"type": "integer"}


def key(kind, source, *texts):
    """For each text, what a library backend's masks are shared under."""
    automaton = Automaton(Source(kind, source), Lexemes(BYTES))
    return [automaton.loosened(automaton.after(automaton.start, text.encode())) for text in texts]


def record(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize(
    ("schema", "first", "second"),
    [
        ({}, '"Ada', '"Grâce\\n'),
        ({"maxLength": 3}, '"ab', '"\\né'),
        ({"maxLength": 500}, '"a', '"abc'),
        (record(a={"enum": ["x", "y"]}, b={}), '{"a":"x","b":', '{"a": "y", "b":'),
        (record(a=INT, b=INT, c=INT), '{"a":1,"b":2,', '{"b":3,"a":4,'),
        ({"items": record(a={})}, '[{"a":', '[{"a":1}, {}, {"a":'),
    ],
)
def test_texts_that_can_go_on_alike_share_a_state(schema, first, second):
    assert len(set(key("json_schema", json.dumps(schema), first, second))) == 1


@pytest.mark.parametrize(
    ("schema", "first", "second"),
    [
        ({"maxLength": 3}, '"a', '"ab'),
        ({"maximum": 10}, "1", "2"),
        ({"maxItems": 2}, "[1", "[1,1"),
        ({"anyOf": [record(a={"const": 1}, b={"const": 1}), record(a={"const": 2})]}, '{"a":1,', '{"a":2,'),
    ],
)
def test_texts_that_may_not_do_not(schema, first, second):
    assert len(set(key("json_schema", json.dumps(schema), first, second))) == 2


def test_templates_and_regexes_share_states_too():
    template = r'start ::= #"[a-z]+" ": " #json"{}" "\n";'
    assert len(set(key("kbnf", template, 'to: ["Ada', 'from: [1, "Grace'))) == 1
    assert len(set(key("regex", r"[^,]+,\w{3}", "naïve,é2", "x,34"))) == 1


def test_an_optional_key_may_come_anywhere_once():
    schema = record(end=INT, path=INT, start=INT) | {"required": ["path", "start"]}
    takes = taker(vb.Grammar.json_schema(schema))
    for keys in ["end", "path", "start"], ["path", "end", "start"], ["path", "start", "other", "end"]:
        assert takes(json.dumps(dict.fromkeys(keys, 1)))
    assert not takes('{"start": 1, "path": 1}')
    assert not takes('{"end": 1, "path": 1, "start": 1, "end": 1}')
    assert not takes('{"other": 1, "path": 1, "start": 1}')


@pytest.mark.parametrize(
    ("items", "first", "again"),
    [
        ({"type": "string"}, '"é/\\n"', ['"\\u00e9/\\n"', '"\\u00E9\\/\\n"', '"é\\/\\n"', '"é/\\u000a"']),
        ({"type": "string"}, '"\\u00e9"', ['"é"', '"\\u00E9"']),
        ({"type": "number"}, "1", ["1.0", "1.00", "1e0", "1.000"]),
        ({"type": "number"}, "0.50", ["0.5", "5e-01"]),
        (INT, "0", ["-0"]),
        ({"enum": ["é", "b"]}, '"é"', ['"\\u00e9"']),
        ({}, '{"a":[1,"x y"]}', ['{ "a": [1, "x y" ]}']),
    ],
)
def test_a_unique_item_cannot_come_again_in_any_spelling(items, first, again):
    takes = taker(vb.Grammar.json_schema({"type": "array", "items": items, "uniqueItems": True}))
    assert takes(f"[{first}]")
    assert not [other for other in [first, *again] if takes(f"[{first}, {other}]")]


def test_unique_items_run_out_without_a_dead_end():
    items = record(a={"type": "integer", "minimum": 0, "maximum": 11}) | {"required": ["a"], "maxProperties": 1}
    grammar = vb.Grammar.json_schema({"type": "array", "items": items, "uniqueItems": True}, max_whitespace=0)
    written = json.dumps([{"a": number} for number in range(1, 11)], separators=(",", ":"))[:-1]
    assert bytes(allowed(after(grammar, written + ',{"a":'))) == b"01"
    assert bytes(allowed(after(grammar, written + ',{"a":1'))) == b"1"
    assert bytes(allowed(after(grammar, written + ',{"a":11},{"a":0}'))) == b"]"


@pytest.mark.parametrize("backend", BACKENDS)
def test_nesting_has_a_limit_that_the_mask_keeps(backend):
    matcher = after(vb.Grammar.json_schema({}), "[" * 100, backend)
    assert not {ord("["), ord("{")} & set(allowed(matcher))
    assert matcher.validate([*b"1" + b"]" * 100, 256]) == 102


def test_what_a_schema_requires_may_nest_past_the_limit():
    schema = record(next={"$ref": "#"}, data=record(list={"type": "array"}) | {"required": ["list"]})
    text = '{"data":{"list":[]},"next":' * 99 + '{"data":{"list":[]}' + "}" * 100
    matcher = after(vb.Grammar.json_schema(schema | {"required": ["data"]}), text)
    jsonschema.validate(matcher.result(), schema)


def test_alternatives_that_begin_alike_do_not_multiply():
    options = [record(left={"$ref": "#"}, op={"const": op}) | {"required": ["left", "op"]} for op in "+-*/%^"]
    text = '{"left":' * 30 + "1" + ',"op":"^"}' * 30
    assert after(vb.Grammar.json_schema({"anyOf": [INT, *options]}), text, "automaton").can_stop


def test_a_rule_may_begin_with_itself():
    takes = taker(vb.Grammar.gbnf('root ::= root "+" term | term\nterm ::= [0-9] | "(" root ")"'), "automaton")
    assert list(map(takes, ["1+(2+3)+4", "1+", "()"])) == [True, False, False]
