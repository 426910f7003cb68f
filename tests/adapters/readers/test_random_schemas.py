"""Random schemas against the `jsonschema` package."""

import json
import random

import jsonschema
import pytest

import vocabridge as vb

WORDS = [
    *'{}[],:" \n\\-.0159abcefnrtulsé',
    '":',
    '",',
    '"}',
    '{"',
    "true",
    "null",
    "false",
    "ab",
    "\\n",
    "\\u00e9",
    "10",
]
EOS = len(WORDS)
VOCAB = vb.Vocabulary([*(word.encode() for word in WORDS), b"</s>"], EOS)
DIGITS = vb.Vocabulary([*(char.encode() for char in "0123456789.-"), b"</s>"], 12)
KEYS = ["a", "b", "ab", "é"]
VALUES = [None, True, 0, 1, -5, 10, 0.5, 1.5, "", "a", "ab", "bb\n", [], [1], ["a", 1], {}, {"a": 1}, {"b": "a"}]
PATTERNS = ["^a", "b$", "^[ab]+$", r"^\d{1,2}$", "a|é", "^(?!a)", r"\n"]


def random_schema(rng, depth):
    def inner():
        return random_schema(rng, depth - 1)

    def several():
        return [inner() for _ in range(rng.randint(1, 3))]

    simple = {
        "type": lambda: rng.sample(["null", "boolean", "integer", "number", "string", "array", "object"], 2),
        "enum": lambda: rng.sample(VALUES, 5),
        "pattern": lambda: rng.choice(PATTERNS),
        "required": lambda: rng.sample(KEYS, 1),
        "multipleOf": lambda: rng.choice([0.5, 5]),
        **dict.fromkeys(
            ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], lambda: rng.choice([-5, 0, 1.5, 10])
        ),
        **dict.fromkeys(["minLength", "maxLength", "minItems", "maxItems", "maxProperties"], lambda: rng.randint(0, 2)),
        "minProperties": lambda: 1,
    }
    nested = {
        **dict.fromkeys(["items", "additionalProperties", "propertyNames", "not", "if", "then"], inner),
        **dict.fromkeys(["anyOf", "allOf", "oneOf", "prefixItems"], several),
        "properties": lambda: {key: inner() for key in rng.sample(KEYS, 2)},
        "patternProperties": lambda: {rng.choice(PATTERNS[::2]): inner()},
        "dependentSchemas": lambda: {rng.choice(KEYS): inner()},
    }
    if rng.random() < 0.1:
        return rng.random() < 0.5
    chosen = rng.sample(list(simple), rng.randint(1, 3)) + rng.sample(list(nested), depth and rng.randint(0, 2))
    return {keyword: (simple | nested)[keyword]() for keyword in chosen}


def validator_for(schema):
    """Python's `$` also matches before a final newline, and JSON Schema's does not."""
    return jsonschema.Draft202012Validator(json.loads(json.dumps(schema).replace("$", r"\\Z")))


def walk(rng, matcher):
    """Random tokens, which lean towards those that close something."""
    for _ in range(3000):
        ids = vb.allowed_ids(matcher.mask()).tolist()
        closing = [i for i in ids if i == EOS or WORDS[i] in '"]}']
        matcher.accept_token(rng.choice(closing if closing and rng.random() < 0.3 else ids))
        if matcher.is_finished:
            return json.loads(matcher.text, parse_float=lambda text: min(max(float(text), -1e300), 1e300))
    raise AssertionError(f"the walk did not end: {matcher.text}")


def compiled(rng, backend, count):
    for _ in range(count):
        schema = random_schema(rng, 2)
        try:
            yield schema, vb.Constraint(vb.Grammar.json_schema(schema, max_whitespace=2), VOCAB, backend)
        except vb.GrammarError:
            continue


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["kbnf", "llguidance"])
def test_walks_end_in_valid_json(backend, seed=0):
    rng, walked = random.Random(seed), 0
    for schema, constraint in compiled(rng, backend, 200):
        validator = validator_for(schema)
        for _ in range(8):
            value = walk(rng, constraint.matcher())
            assert validator.is_valid(value), (schema, value)
        walked += 1
    assert walked > 50


@pytest.mark.slow
def test_kbnf_accepts_exactly_the_valid_values(seed=1):
    checked = 0
    for schema, constraint in compiled(random.Random(seed), "kbnf", 200):
        matcher, validator = constraint.matcher(), validator_for(schema)
        for value in VALUES:
            ids = [*VOCAB.spell(json.dumps(value).encode()), EOS]
            assert (matcher.validate(ids) == len(ids)) == validator.is_valid(value), (schema, value)
        checked += 1
    assert checked > 120


@pytest.mark.parametrize("backend", ["kbnf", "llguidance"])
def test_numbers_stay_in_their_range(backend, seed=2):
    rng = random.Random(seed)

    def number():
        return round(rng.uniform(-1, 1) * 10 ** rng.randint(0, 3), rng.choice([None, 1, 2, 3]))

    for _ in range(40):
        low = number()
        high = round(low + 2 + abs(number()), 3)
        keywords = rng.choice(["minimum", "exclusiveMinimum"]), rng.choice(["maximum", "exclusiveMaximum"])
        schema = {"type": rng.choice(["integer", "number"]), keywords[0]: low, keywords[1]: high}
        schema.pop(rng.choice([*keywords, "", ""]), None)
        matcher = vb.Constraint(vb.Grammar.json_schema(schema), DIGITS, backend).matcher()
        near = [round(bound + step, 4) for bound in (low, high) for step in (-1, -0.01, 0, 0.0001, 0.1, 1)]
        for value in [*near, *map(int, near), *(number() for _ in range(20))]:
            ids = [*DIGITS.spell(str(int(value) if value == int(value) else value).encode()), *DIGITS.eos_ids]
            accepted, valid = matcher.validate(ids) == len(ids), validator_for(schema).is_valid(value)
            # llguidance refuses a few valid numbers that begin like a bound.
            assert accepted == valid or (valid and backend == "llguidance"), (schema, value)
