"""Random walks on which every backend is asked at every step, beside the masks that sequences share."""

import random

import pytest
from random_schemas import shaped_schema
from walks import JSON_VOCAB, allowed, random_token, unshared

import vocabridge as vb


def grammars(rng, is_ordered, count):
    for _ in range(count):
        shared = {"type": "array", "items": shaped_schema(rng, 1, is_ordered)}
        schema = {"allOf": [shaped_schema(rng, 2, is_ordered)], "$defs": {"shared": shared}}
        grammar = vb.Grammar.json_schema(schema, max_whitespace=2)
        try:
            vb.Constraint(grammar, JSON_VOCAB, "automaton")
        except vb.GrammarError:
            continue
        yield grammar


def masks_on_walks(rng, grammar, backends):
    """Each backend's mask at each step. The first one chooses the tokens."""
    constraints = [vb.Constraint(grammar, JSON_VOCAB, backend) for backend in backends]
    for _ in range(6):
        matchers = [constraint.matcher() for constraint in constraints]
        while matchers[0].position < 40 and not matchers[0].is_finished:
            try:
                ids = allowed(matchers[0])
            except vb.BackendError:  # this vocabulary cannot finish every character
                break
            yield (grammar.source, matchers[0].text), [ids, *map(allowed, matchers[1:])]
            token_id, move = random_token(rng, JSON_VOCAB, ids), rng.random()
            count = rng.randint(1, matchers[0].position + 1)
            for index, matcher in enumerate(matchers):
                if move < 0.05:
                    matchers[index] = matcher.fork()
                    matcher.accept_token(ids[0])
                matchers[index].accept_token(token_id)
                if move > 0.97:
                    matcher.rollback(count)


@pytest.mark.slow
def test_where_keys_keep_their_order_all_backends_give_the_same_masks(seed=0):
    rng, steps = random.Random(seed), 0
    for grammar in grammars(rng, True, 60):
        for where, masks in masks_on_walks(rng, grammar, ["automaton", unshared("kbnf"), unshared("llguidance")]):
            assert masks[0] == masks[1] == masks[2], where
            steps += 1
    assert steps > 2000


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["kbnf", "llguidance"])
def test_a_library_shares_its_own_masks_and_is_never_wider(backend, seed=1):
    rng, steps = random.Random(seed), 0
    for grammar in grammars(rng, False, 60):
        for where, (own, shared, widest) in masks_on_walks(rng, grammar, [unshared(backend), backend, "automaton"]):
            assert own == shared, where
            assert set(own) <= set(widest), where
            steps += 1
    assert steps > 2000
