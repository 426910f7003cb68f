"""A mask is put together from pieces. Reading each token on its own must give the same answer."""

import random

import pytest
from random_schemas import shaped_schema
from walks import JSON_VOCAB, allowed, random_token

import vocabridge as vb
from vocabridge.automaton import in_sets, token_sets
from vocabridge.automaton.lexemes import Lexemes
from vocabridge.automaton.stacks import END
from vocabridge.automaton.states import Automaton
from vocabridge.readers.source import Source


@pytest.fixture(params=["listed", "bits", "bits, even for words"], autouse=True)
def tails(request, monkeypatch):
    """A small vocabulary would otherwise never take the route that a large one does."""
    if request.param != "listed":
        monkeypatch.setattr(token_sets, "_MAX_READ", 1)
        monkeypatch.setattr(in_sets, "_NARROW", 10)
    if request.param == "bits, even for words":
        monkeypatch.setattr(token_sets, "_MAX_LISTED", 1)
        monkeypatch.setattr(token_sets, "_MAX_IDS", 1)
        monkeypatch.setattr(in_sets, "_FEW_BOUNDS", 2)
    vb.set_cache_size()


def check_walks(rng, grammar, vocab=JSON_VOCAB, walks=4):
    automaton = Automaton(Source(grammar.kind, grammar.source, grammar.max_whitespace), Lexemes())
    for _ in range(walks):
        matcher, state = vb.Constraint(grammar, vocab, "automaton").matcher(), automaton.start
        while matcher.position < 40:
            ids = [i for i in range(len(vocab)) if vocab.is_text[i] and automaton.after(state, vocab[i])]
            if not ids:
                break
            assert allowed(matcher) == [*ids, *vocab.eos_ids * (END in state)], (grammar.source, matcher.text)
            matcher.accept_token(token_id := random_token(rng, vocab, ids))
            state = automaton.after(state, vocab[token_id])


@pytest.mark.slow
def test_schemas(seed=0):
    rng = random.Random(seed)
    for _ in range(60):
        schema = {"anyOf": [shaped_schema(rng, 2, False), {"type": "null"}], "$defs": {"shared": {"type": "array"}}}
        check_walks(rng, vb.Grammar.json_schema(schema, max_whitespace=2))


@pytest.mark.parametrize(
    "items",
    [
        True,
        {"type": "string"},
        {"type": "string", "pattern": "^[aé/]?$"},
        {"type": "integer", "minimum": 0, "maximum": 11},
        {"type": "number", "multipleOf": 0.5, "minimum": 0, "maximum": 1},
        {"enum": ["a", "ab", "é", 1, 10, None]},
        {"type": "object", "properties": {"a": {"enum": [0, 1]}}, "additionalProperties": False},
        {"type": "array", "items": {"enum": [0, 1]}, "uniqueItems": True},
    ],
)
def test_unique_items(items, seed=1):
    schema = {"type": "array", "items": items, "uniqueItems": True, "minItems": 2}
    check_walks(random.Random(seed), vb.Grammar.json_schema(schema, max_whitespace=1), walks=10)


@pytest.mark.parametrize("pattern", ['[^"]{0,3}"', "(?s).a", "[é猫😀]+a", "é|[^a]a", r"\w+", r"\W{2,200}"])
def test_tokens_that_split_a_character(pattern):
    text = 'aé"ñ猫\u0800\ud7ff\ue000😀\U00040000\U0010ffffa'.encode() + b"\xed\xa0\xe0\x80\xf4\x90\xc0\xf0\x80\xff"
    pieces = [text[start : start + length] for start in range(len(text)) for length in (2, 3, 4)]
    tokens = [*(bytes([byte]) for byte in range(256)), *pieces]
    check_walks(random.Random(0), vb.Grammar.regex(pattern), vb.Vocabulary([*tokens, b"</s>"], len(tokens)), walks=2)


@pytest.mark.parametrize("pattern", ["[a-c ]{0,20}-?", r"(\w+ )+\x00", "[^-]*-[^b]{3}", "(a|b|-)*ab", "[^a]+"])
def test_words_and_other_tokens_of_any_length(pattern):
    rng = random.Random(0)
    texts = ["".join(rng.choices(chars, k=length)) for length in range(1, 24) for chars in ("ab", "ab cé", "ab-\0")]
    tokens = [*(bytes([byte]) for byte in range(256)), *map(str.encode, texts)]
    vocab = vb.Vocabulary([*tokens, b"</s>"], len(tokens))
    check_walks(rng, vb.Grammar.regex(pattern), vocab)
    check_walks(rng, vb.Grammar.sequence(vb.Grammar.regex(pattern), vb.Grammar.regex("[ab]-?")), vocab)


def test_a_vocabulary_without_text_can_still_end():
    assert allowed(vb.Constraint(vb.Grammar.regex("[a-z]*"), vb.Vocabulary([b"</s>"], 0), "automaton").matcher()) == [0]
