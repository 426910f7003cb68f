import gc
import pickle
import re
import weakref
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pydantic
import pytest
from walks import BACKENDS, after, taker

import vocabridge as vb
from vocabridge import backends
from vocabridge.conformance.backend import EOS, UNUSED, VOCAB, accept
from vocabridge.engines.generation import Generation


class Even(pydantic.BaseModel):
    n: int

    @pydantic.field_validator("n")
    @classmethod
    def is_even(cls, n):
        assert n % 2 == 0, "odd"
        return n


def matcher_for(grammar):
    return vb.Constraint(grammar, VOCAB).matcher()


@pytest.mark.parametrize("schema", [Even.model_json_schema(), '\ufeff{\r\n"type": "object"}', True])
def test_json_results_are_parsed(schema):
    assert accept(matcher_for(vb.Grammar.json_schema(schema)), *b'{"n": 2}').result() == {"n": 2}


def test_a_pydantic_result_survives_pickling_and_runs_validators():
    grammar = pickle.loads(pickle.dumps(vb.Grammar.json_schema(Even)))
    assert accept(matcher_for(grammar), *b'{"n": 2}').result() == Even(n=2)
    with pytest.raises(vb.GenerationError, match="odd"):
        accept(matcher_for(grammar), *b'{"n": 3}').result()


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_pydantic_model_gets_no_keys_that_it_would_ignore(backend):
    class Cat(pydantic.BaseModel):
        kind: Literal["cat"]

    class Dog(pydantic.BaseModel, extra="allow"):
        kind: Literal["dog"]

    @dataclass
    class Place:
        x: int

    class Home(pydantic.BaseModel):
        pet: Cat | Dog = pydantic.Field(discriminator="kind")
        place: Place

    matcher = vb.Constraint(vb.Grammar.json_schema(Home), VOCAB, backend).matcher()
    assert accept(matcher.fork(), *b'{"pet":{"kind":"dog","age":3},"place":{"x":1}}').result().pet.age == 3
    text = b'{"pet":{"kind":"cat"},"place":{"x":1}}'
    for end in (20, 36, 37):
        assert matcher.validate(text[:end] + b',"age"') < end + 4


@pytest.mark.parametrize(
    ("build", "argument"),
    [
        (vb.Grammar.json_schema, "{"),
        (vb.Grammar.json_schema, "[]"),
        (vb.Grammar.json_schema, {"const": float("nan")}),
        (vb.Grammar.json_schema, {"const": {1}}),
        (vb.Grammar.json_schema, 42),
        (vb.Grammar.choice, []),
        (vb.Grammar.choice, "abc"),
        (vb.Grammar.choice, [1]),
        (vb.Grammar.regex, b"a"),
        (vb.Grammar.formatron, "start"),
        (matcher_for, "a+"),
    ],
)
def test_malformed_grammars_are_refused(build, argument):
    with pytest.raises(vb.GrammarError):
        build(argument)


def test_bad_arguments_are_named():
    constraint = vb.Constraint(vb.Grammar.regex("a"), VOCAB)
    with pytest.raises(vb.BackendError, match="'kbnf', 'llguidance'"):
        vb.Constraint(constraint.grammar, VOCAB, "xgrammar")
    with pytest.raises(vb.VocabularyError, match="stop_ids"):
        constraint.matcher(stop_ids=300)
    with pytest.raises(vb.UsageError, match="roll back 1"):
        constraint.matcher().rollback(1)
    with pytest.raises(vb.UsageError, match="int"):
        constraint.matcher().accept_token("a")
    for marker in ("", EOS, UNUSED, -1):
        with pytest.raises(vb.UsageError, match="start_after"):
            constraint.matcher(start_after=marker)


def test_numpy_integers_are_token_ids():
    assert accept(matcher_for(vb.Grammar.regex("ac")), *np.array([97, 99], np.int32)).text == "ac"


def test_values_are_immutable():
    constraint = vb.Constraint(vb.Grammar.regex("a"), VOCAB)
    for value, name in [(constraint, "backend"), (constraint.grammar, "source"), (VOCAB, "eos_ids")]:
        with pytest.raises(AttributeError):
            setattr(value, name, None)


def test_the_cache_is_shared_and_bounded():
    compiled = []

    def spy(grammar, vocab):
        new_parser = backends.BACKENDS["llguidance"](grammar, vocab)
        compiled.append(weakref.ref(new_parser))
        return new_parser

    def constraint(number):
        return vb.Constraint(vb.Grammar.json_schema({"const": number}), VOCAB, "spy")

    backends.BACKENDS.register("spy", spy)
    vb.set_cache_size(4)
    try:
        evicted = constraint(0).matcher()
        for number in [*range(100), 99, 96]:
            constraint(number).matcher().mask()
        gc.collect()
        assert len(compiled) == 100
        assert [number for number, ref in enumerate(compiled) if ref()] == [0, 96, 97, 98, 99]
        assert accept(evicted, ord("0")).result() == 0
    finally:
        vb.set_cache_size(1000)


def test_sequences_at_one_state_share_its_mask():
    first, second = (accept(matcher_for(vb.Grammar.regex("shared[a-z]+")), *b"shared") for _ in range(2))
    assert first.shared_mask() is second.shared_mask()


def test_rollback_past_what_the_state_cache_remembers():
    matcher = accept(matcher_for(vb.Grammar.regex("(ac)+")), *b"ac" * 1500)
    matcher.rollback(2996)
    assert matcher.result() == "acac"


def test_a_compiled_pattern_keeps_its_flags():
    assert taker(vb.Grammar.regex(re.compile("a . b", re.IGNORECASE | re.DOTALL | re.VERBOSE)))("A\nb")


def test_a_repr_shows_how_far_a_sequence_is():
    generation = Generation(after(vb.Grammar.regex("a\x1bc"), "a\x1b"))
    assert repr(generation.matcher) == "<Matcher for regex: incomplete after 2 tokens, 'a\\x1b'>"
    generation.feed(0)
    assert repr(generation).startswith(f"<Generation: {generation.matcher!r}, failed with TokenRejected(")
