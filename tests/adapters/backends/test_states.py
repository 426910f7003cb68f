"""Masks that sequences share, against the same backend asked at every token."""

import json
import random

import pytest

import vocabridge as vb
from vocabridge.conformance.faults import faulty_backend
from vocabridge.states import Trails, state_at
from vocabridge.states.outlines import Outlines
from vocabridge.states.regexes import regex_places

CROSSING = ['":', '",', '"}', '"]', '{"', '":"', '","', '"a"', "1,", "0}", "},", "],", "]]", "true", "null", "ab", " a"]
ESCAPES = ["\\n", '\\"', "\\/", "\\u00", "\\u0061", "\\ud83d", "\\ude00"]
TOKENS = [text.encode() for text in [*'{}[],:" \n\\-.019abetrué\x7f', *CROSSING, *ESCAPES]] + [b"\xc3", b"\xa9"]
VOCAB = vb.Vocabulary([*TOKENS, b"</s>"], len(TOKENS))
BYTES = vb.Vocabulary([*(bytes([byte]) for byte in range(256)), b"</s>"], 256)
KEYS = ["a", "b", "ab", "", "é", 'a"']


def random_schema(rng, depth, kind=None):
    def inner():
        return random_schema(rng, depth - 1)

    def several():
        return [inner() for _ in range(rng.randint(1, 3))]

    def sometimes(chance, **keywords):
        return {keyword: make() for keyword, make in keywords.items() if rng.random() < chance}

    def counts(of, highest):
        return sometimes(0.3, **{"min" + of: lambda: rng.randint(0, 2), "max" + of: lambda: rng.randint(2, highest)})

    match kind or rng.choice(["string", "number", "other", *["array", "object", "logic"] * (depth > 0)]):
        case "string":
            rare = sometimes(0.15, pattern=lambda: rng.choice(["^a", "b$"]), enum=lambda: rng.sample(KEYS, 2))
            return {"type": "string"} | counts("Length", 12) | rare
        case "number":
            return {"type": rng.choice(["integer", "number"])} | sometimes(0.2, maximum=lambda: 10)
        case "other":
            return rng.choice([True, {"type": ["null", "boolean"]}, {"$ref": "#/$defs/shared"}, {"const": [1, "a"]}])
        case "array":
            return {"type": "array", "items": inner()} | counts("Items", 3) | sometimes(0.2, prefixItems=several)
        case "object":
            usual = sometimes(
                0.7,
                properties=lambda: {key: inner() for key in rng.sample(KEYS, 3)},
                required=lambda: rng.sample(KEYS[:3], 1),
                additionalProperties=lambda: rng.choice([False, inner()]),
            )
            rare = sometimes(
                0.1, patternProperties=lambda: {"^t": inner()}, maxProperties=lambda: 2, propertyNames=lambda: inner()
            )
            return {"type": "object"} | usual | rare
    kind = rng.choice([None, "string", "array", "object", "object"])  # options of one type stay rivals for longest
    options = [random_schema(rng, depth, kind) for _ in range(2)] if kind else several()
    return {rng.choice(["anyOf", "anyOf", "oneOf", "allOf"]): options}


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["kbnf", "llguidance"])
def test_shared_masks_are_the_backends_own(backend, seed=0):
    rng, asked_every_time, steps = random.Random(seed), faulty_backend(backend), 0
    for _ in range(120):
        shared = {"type": "array", "items": random_schema(rng, 1)}
        schema = {"allOf": [random_schema(rng, 3)], "$defs": {"shared": shared}}
        grammar = vb.Grammar.json_schema(schema, max_whitespace=2)
        try:
            constraints = [vb.Constraint(grammar, VOCAB, name) for name in (backend, asked_every_time)]
        except vb.GrammarError:
            continue
        for _ in range(20):
            matcher, reference = (constraint.matcher() for constraint in constraints)
            for _ in range(60):
                try:
                    ids = vb.allowed_ids(reference.mask()).tolist()
                except vb.BackendError:  # this vocabulary cannot finish every escape
                    break
                assert vb.allowed_ids(matcher.mask()).tolist() == ids, (schema, matcher.text)
                closing = [i for i in ids if VOCAB[i][0] in b'"]},']
                token_id = rng.choice(closing if closing and rng.random() < 0.3 else ids)
                matcher.accept_token(token_id)
                reference.accept_token(token_id)
                if rng.random() < 0.03:
                    count = rng.randint(1, matcher.position)
                    matcher.rollback(count)
                    reference.rollback(count)
                steps += 1
                if matcher.is_finished:
                    break
    assert steps > 10_000


def key(places, text):
    place = places.start
    for byte in text.encode():
        place = places.after(place, byte)
    return place.key


def record(**properties):
    return {"type": "object", "properties": properties}


def same_state(schema, first, second):
    outlines = Outlines(json.dumps(schema), BYTES)
    return key(outlines, first) == key(outlines, second)


@pytest.mark.parametrize(
    ("schema", "first", "second"),
    [
        ({}, '"Ada', '"Grâce\\n'),
        ({"maxLength": 3}, '"ab', '"\\né'),
        ({"maxLength": 500}, '"a', '"abc'),
        ({}, "-12.50", "-7.1"),
        (record(a={"enum": ["x", "y"]}, b={}), '{"a":"x","b":', '{ "b" :'),
        ({"items": record(a={})}, '[{"a":', '[{"a":1}, {}, {"a":'),
        ({"additionalProperties": {}}, '{"x":1,"y', '{"long":[],"z":2,"name'),
        ({"anyOf": [{"type": "null"}, {"$ref": "#/$defs/A"}], "$defs": {"A": {"type": "array"}}}, "[1,", "[2,3,"),
        ({"anyOf": [record(a={}), record(b={})]}, '{"a":"x","b":12,', '{"a":"y","b":3,'),
    ],
)
def test_texts_that_can_go_on_alike_share_a_state(schema, first, second):
    assert same_state(schema, first, second)


@pytest.mark.parametrize(
    ("schema", "first", "second"),
    [
        ({"pattern": "^a"}, '"a', '"b'),
        ({"maxLength": 3}, '"a', '"ab'),
        ({"maxLength": float("inf")}, '"a', '"ab'),
        ({"maximum": 10}, "1", "2"),
        ({"oneOf": [{"type": "integer"}, {"type": "number"}]}, "1.0", "1.5"),
        ({}, "[ ", "[  "),
        ({"maxItems": 2}, "[1", "[1,1"),
        ({"uniqueItems": True}, '["a",', '["b",'),
        ({"anyOf": [record(a={"const": 1}), record(a={"const": 2})]}, '{"a":1,', '{"a":2,'),
        (record(a={"const": "x"}), '{"\\u0061":"x', '{"\\u0061":"y'),
        ({"$ref": "#/$defs/A", "$defs": {"A": {"$id": "urn:a", "$ref": "#/$defs/B"}, "B": {}}}, '"a', '"b'),
        ({"$ref": "#/$defs/A", "$defs": {"A": {}}, "allOf": 5}, '"a', '"b'),
    ],
)
def test_texts_that_may_not_do_not(schema, first, second):
    assert not same_state(schema, first, second)


def same_regex_state(pattern, first, second):
    places = regex_places(pattern, BYTES)
    return key(places, first) == key(places, second)


def test_texts_share_the_states_of_a_regex():
    assert same_regex_state(r"^[^,]+,\d{3}$", "naïve,12", "x,34")
    assert not same_regex_state(r"^[^,]+,\d{3}$", "x,1", "x,12")
    assert same_regex_state(r"(?i)(ab)+", "aB", "AbAB")
    assert not same_regex_state(r"\wx|[^a]y", "é", "€")
    assert not same_regex_state(r"[ab]+\b", "a", "b")
    assert not same_regex_state("(a|b)*a(a|b){30}", "a", "ba")


@pytest.mark.parametrize("places", [Trails(), Outlines('{"pattern": "a"}', BYTES), Outlines('{"minimum": 0}', BYTES)])
@pytest.mark.parametrize(("start", "more"), [('"', "a"), ("0.", "0"), ("[", "["), ('{"', "a")])
def test_keys_do_not_grow_with_the_text(places, start, more):
    assert len(key(places, start + more * 3000)) < 300


@pytest.mark.parametrize("backend", ["kbnf", "llguidance"])
def test_a_sequence_outlives_the_states_that_it_shared(backend):
    constraint = vb.Constraint(vb.Grammar.json_schema({"items": {"type": "string"}}), BYTES, backend)
    matcher, text = constraint.matcher(), json.dumps(["ab"] * 200).encode()
    for byte in text:
        matcher.accept_token(byte)
    state_at.cache_clear()
    matcher.rollback(2)
    assert not matcher.can_stop
    assert matcher.validate(b'c"]]') == 3
