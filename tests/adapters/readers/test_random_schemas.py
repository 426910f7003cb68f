"""Random schemas against the `jsonschema` package."""

import json
import random

import jsonschema
import pytest
from random_schemas import VALUES, random_schema
from walks import BACKENDS, JSON_VOCAB, finish, taker

import vocabridge as vb


def validator_for(schema):
    """Python's `$` also matches before a final newline, and JSON Schema's does not."""
    return jsonschema.Draft202012Validator(json.loads(json.dumps(schema).replace("$", r"\\Z")))


def compiled(rng, backend, count, whitespace=(0, 2, None)):
    for _ in range(count):
        schema = random_schema(rng, 2)
        try:
            yield schema, vb.Constraint(vb.Grammar.json_schema(schema, rng.choice(whitespace)), JSON_VOCAB, backend)
        except vb.GrammarError:
            continue


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACKENDS)
def test_walks_end_in_valid_json(backend, seed=0):
    rng, walked = random.Random(seed), 0
    for schema, constraint in compiled(rng, backend, 400 if backend == "automaton" else 120):
        validator = validator_for(schema)
        for _ in range(8):
            matcher = finish(rng, constraint.matcher())
            assert validator.is_valid(matcher.result()), (schema, matcher.text)
        walked += 1
    assert walked > 60


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACKENDS)
def test_exactly_the_valid_values_are_accepted(backend, seed=1):
    checked = 0
    for schema, constraint in compiled(random.Random(seed), backend, 400 if backend == "automaton" else 120, [2, None]):
        matcher, validator = constraint.matcher(), validator_for(schema)
        for value in VALUES:
            ids = [*JSON_VOCAB.spell(json.dumps(value).encode()), *JSON_VOCAB.eos_ids]
            assert (matcher.validate(ids) == len(ids)) == validator.is_valid(value), (schema, value)
        checked += 1
    assert checked > 60


@pytest.mark.parametrize("backend", BACKENDS)
def test_numbers_stay_in_their_range(backend, seed=2):
    rng = random.Random(seed)

    def number():
        return round(rng.uniform(-1, 1) * 10 ** rng.randint(0, 3), rng.choice([None, 1, 2, 3]))

    for _ in range(40 if backend == "automaton" else 10):
        low = number()
        high = round(low + 2 + abs(number()), 3)
        keywords = rng.choice(["minimum", "exclusiveMinimum"]), rng.choice(["maximum", "exclusiveMaximum"])
        schema = {"type": rng.choice(["integer", "number"]), keywords[0]: low, keywords[1]: high}
        schema.pop(rng.choice([*keywords, "", ""]), None)
        takes = taker(vb.Grammar.json_schema(schema), backend)
        near = [round(bound + step, 4) for bound in (low, high) for step in (-1, -0.01, 0, 0.0001, 0.1, 1)]
        for value in [*near, *map(int, near), *(number() for _ in range(20))]:
            texts = [str(int(value) if value == int(value) else value)]
            texts += [f"{value:.7e}", f"{value:.6f}"] if value and schema["type"] == "number" else []
            assert {takes(text) for text in texts} == {validator_for(schema).is_valid(value)}, (schema, texts)
