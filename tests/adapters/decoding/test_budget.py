import json
import random
import re
from datetime import date
from enum import Enum
from typing import Literal
from uuid import UUID

import jsonschema
import pydantic
import pytest
import transformers
from models import SMOLLM2
from random_schemas import random_schema
from tool_examples import TOOLS
from walks import BACKENDS, BYTES, JSON_VOCAB, allowed

import vocabridge as vb
from vocabridge import Grammar


class Line(pydantic.BaseModel):
    sku: UUID
    note: str = pydantic.Field(min_length=5, max_length=300)
    unit: Literal["kilogram", "piece"]
    due: date | None = None


class Order(pydantic.BaseModel):
    customer: str
    lines: list[Line] = pydantic.Field(min_length=1)
    tags: set[str] = pydantic.Field(min_length=2)
    extra: dict[str, int] = {}


Size = Enum("Size", {name: name for name in ["s", "m", "a very long size indeed, of many words"]})
GRAMMARS = {
    "order": Grammar.json_schema(Order),
    "any": Grammar.json_schema({}),
    "open": Grammar.json_schema(
        {"properties": {"a": {"type": "string", "minLength": 9}, "ab": {}}, "minProperties": 3}
    ),
    "unique": Grammar.json_schema(pydantic.conset(Size, min_length=2)),
    "numbers": Grammar.json_schema(pydantic.conset(int, min_length=12)),
    "regex": Grammar.regex(r"(\w+ )*(x{200})?é\n[0-9]{4}"),
    "gbnf": Grammar.gbnf('root ::= "(" root* ")" | "end"'),
    "kbnf": Grammar.kbnf('start ::= #"[a-z]*" ":" #json"{}" "\\n";'),
    "hermes": Grammar.tools(TOOLS, "hermes"),
    "xml": Grammar.tools(TOOLS, "xml", "required"),
}


def shortest(constraint, **options):
    try:
        return constraint.matcher(finish_within=1, **options) and 1
    except vb.UsageError as error:
        return int(re.search(r"needs (\d+) tokens", str(error))[1])


def ramble(matcher, rng):
    """Like a model that never wants to stop, and likes whatever opens something."""
    vocab = matcher.vocab
    while not matcher.is_finished:
        ids = vb.allowed_ids(matcher.mask())
        ids = [int(ids[rng.randrange(len(ids))]) for _ in range(30)] + ids[:300].tolist()
        going_on = [i for i in ids if i not in vocab.eos_ids] or ids
        opening = [i for i in going_on if set(vocab[i]) & set(b'{[,("\\<')]
        token_id = rng.choice((rng.random() < 0.4 and opening) or going_on)
        if rng.random() < 0.1 and matcher.position:
            mask = matcher.mask().tobytes()
            matcher.accept_token(token_id)
            matcher = matcher.fork()
            matcher.rollback(1)
            assert matcher.mask().tobytes() == mask
        matcher.accept_token(token_id)
    return matcher


@pytest.mark.parametrize("vocab", [BYTES, SMOLLM2])
@pytest.mark.parametrize("name", GRAMMARS)
def test_any_text_ends_in_time(name, vocab):
    constraint, rng = vb.Constraint(GRAMMARS[name], vocab), random.Random(0)
    least = shortest(constraint)
    for limit in least, least + 1, least + 7, least + 25, least + 60:
        matcher = ramble(constraint.matcher(finish_within=limit), rng)
        assert matcher.position <= limit
        matcher.result()


@pytest.mark.parametrize("backend", BACKENDS)
def test_random_schemas_end_in_time_and_are_valid(backend):
    rng, count = random.Random(1), 0
    for _ in range(120):
        schema = random_schema(rng, 2)
        try:
            constraint = vb.Constraint(Grammar.json_schema(schema, rng.choice([None, 0, 2])), JSON_VOCAB, backend)
        except vb.GrammarError:
            continue
        limit = shortest(constraint) + rng.randrange(20)
        matcher = ramble(constraint.matcher(finish_within=limit), rng)
        assert matcher.position <= limit, schema
        jsonschema.validate(matcher.result(), schema)
        count += 1
    assert count > 50


@pytest.mark.parametrize("indent", [None, 2])
def test_a_text_that_fits_is_untouched(indent):
    line = {
        "sku": "3f2b8c1e-7a4d-4e0b-9c55-1d2e3f4a5b6c",
        "note": "Für Zoë, 東京",
        "unit": "piece",
        "due": "2027-01-04",
    }
    order = {"customer": "Ana", "lines": [line, line], "tags": ["rush", "gift"], "extra": {"floor": 3}}
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2)
    ids = [*tokenizer.encode(json.dumps(order, indent=indent, ensure_ascii=False)), tokenizer.eos_token_id]
    constraint = vb.Constraint(GRAMMARS["order"], tokenizer)
    assert constraint.matcher(finish_within=len(ids) + 8).validate(ids) == len(ids)
    assert constraint.matcher(finish_within=len(ids) - 1).validate(ids) < len(ids)
    roomy = constraint.matcher(finish_within=len(ids) + 100)
    for token_id in ids:
        roomy.accept_token(token_id)
    assert not roomy.was_shortened


def test_it_tells_when_it_may_have_changed_the_text():
    matcher = vb.Constraint(Grammar.json_schema(str), BYTES).matcher(finish_within=8)
    for byte in b'"abcde':
        matcher.accept_token(byte)
    assert (allowed(matcher), matcher.was_shortened) == ([ord('"')], True)
    with pytest.raises(vb.TokenRejected, match="within 8 tokens"):
        matcher.accept_token(ord("f"))
    matcher.rollback(5)
    assert not matcher.was_shortened


@pytest.mark.parametrize("options", [{"start_after": "</think>\n\n"}, {"start_after": [1, "Answer:"]}, {}])
def test_reasoning_is_closed_in_time(options):
    constraint = vb.Constraint(Grammar.json_schema(Line), SMOLLM2, leading_space=True)
    least, rng = shortest(constraint, **options), random.Random(0)
    for limit in least, least + 1, least + 2, least + 30:
        matcher = ramble(constraint.matcher(finish_within=limit, **options), rng)
        assert (matcher.position <= limit, type(matcher.result())) == (True, Line)


def test_a_call_is_not_begun_if_it_cannot_end():
    constraint = vb.Constraint(GRAMMARS["hermes"], BYTES)
    assert constraint.matcher(finish_within=40).validate(b"<tool_call>") == len("<tool_call")
    assert constraint.matcher(finish_within=80).validate(b"<tool_call>") == len("<tool_call>")


@pytest.mark.parametrize(
    ("grammar", "limit", "cause"),
    [
        (Grammar.regex("abc"), 3, "needs 4 tokens"),
        (Grammar.regex("a"), 0, "1 or more"),
        (Grammar.lark('start: "a"'), 9, "cannot follow"),
        (Grammar.json_schema({"type": "array", "minItems": 1_000_000}), 9, "needs over"),
    ],
)
def test_a_budget_that_cannot_be_kept_is_refused(grammar, limit, cause):
    with pytest.raises(vb.UsageError, match=cause):
        vb.Constraint(grammar, BYTES).matcher(finish_within=limit)


@pytest.mark.parametrize(
    ("name", "stops"), [("order", ['"}', '":']), ("order", ["0"]), ("unique", ['"']), ("kbnf", ['"'])]
)
def test_no_ending_counts_on_a_token_that_the_engine_stops_at(name, stops):
    constraint, rng = vb.Constraint(GRAMMARS[name], SMOLLM2), random.Random(0)
    stop_ids = [constraint.vocab.text_id(text.encode()) for text in stops]
    least = shortest(constraint, stop_ids=stop_ids)
    for limit in least, least + 20:
        assert ramble(constraint.matcher(stop_ids, finish_within=limit), rng).position <= limit


def test_an_ending_that_needs_a_stop_token_is_refused():
    with pytest.raises(vb.UsageError, match=r"stop_ids \(10,\)"):
        vb.Constraint(Grammar.regex("a\nb"), BYTES).matcher([10], finish_within=9)


def test_a_forced_eos_counts_as_shortening_before_it_is_reported():
    matcher = vb.Constraint(Grammar.regex("[0-9]+"), BYTES).matcher(finish_within=3)
    for byte in b"12":
        matcher.accept_token(byte)
    assert (allowed(matcher), matcher.was_shortened) == (list(BYTES.eos_ids), True)
