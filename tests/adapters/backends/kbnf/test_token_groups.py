"""A token must be allowed exactly when its bytes are, whichever tokens it is grouped with."""

import random

import pytest

import vocabridge as vb
from vocabridge.backends.kbnf.token_groups import TokenGroups
from vocabridge.readers.source import Source

BYTES = vb.Vocabulary([*(bytes([byte]) for byte in range(256)), b"</s>"], 256)
SCHEMA = {"properties": {"name": {"maxLength": 9}, "né": {"pattern": "^[a-n]+$"}, "at": {"minimum": 10}}}


@pytest.mark.parametrize(
    ("grammar", "text"),
    [
        (vb.Grammar.json_schema(SCHEMA, 2), '{"name": "a\\n\\u00e9 猫", "né":  "an", "at": 10.5, "nam": [true]}'),
        (vb.Grammar.regex(r"(?i)\w{2,40} \d+[^é]É"), "naïve猫 12٣ é"),
        (vb.Grammar.kbnf('start ::= #ex"an" "an" #substrs"banana é" #e".*!" "?";'), "a naan" + "ana é" + "x!?"),
    ],
)
def test_masks_match_those_of_single_bytes(grammar, text):
    rng, data = random.Random(0), text.encode()
    pieces = [data[start : start + rng.randint(1, 4)] for start in range(len(data))]
    tokens = [*pieces, *(rng.choice(pieces)[:2] + rng.choice(pieces)[:2] for _ in range(150))]
    vocab = vb.Vocabulary([*BYTES.tokens, *tokens], 256)
    grouped, bytewise = (vb.Constraint(grammar, v, "kbnf").matcher() for v in (vocab, BYTES))
    for byte in data:
        expected = [i for i, token in enumerate(tokens, 257) if bytewise.validate(token) == len(token)]
        assert [i for i in vb.allowed_ids(grouped.mask()).tolist() if i > 256] == expected, grouped.text
        grouped.accept_token(byte)
        bytewise.accept_token(byte)


def test_words_of_one_length_are_tried_once():
    vocab = vb.Vocabulary([b"</s>", b"cat", b"dog", "é猫x".encode(), b"horse", b"dog.", b"a.b"], 0)
    root = Source("regex", r"[^.]*\.").tree
    assert sorted(len(token.decode()) for token in TokenGroups(root, vocab).tokens) == [3, 4, 5]


@pytest.mark.parametrize("pattern", ['[^"]{0,3}"', "(?s).a", "[é猫😀]+a", "é|[^a]a", r"\w+"])
def test_tokens_that_split_a_character_match_as_their_bytes_do(pattern):
    pick = random.Random(0)
    text = 'aé"ñ猫\u0800\ud7ff\ue000😀\U00040000\U0010ffffa'.encode() + b"\xed\xa0\xe0\x80\xf4\x90\xc0\xf0\x80\xff"
    pieces = [text[start : start + length] for start in range(len(text)) for length in (2, 3, 4)]
    vocab = vb.Vocabulary([*(bytes([byte]) for byte in range(256)), *pieces, b"</s>"], 256 + len(pieces))
    matcher, reference = (vb.Constraint(vb.Grammar.regex(pattern), vocab, b).matcher() for b in ("kbnf", "llguidance"))
    for _ in range(150):
        ids = vb.allowed_ids(reference.mask()).tolist()
        assert vb.allowed_ids(matcher.mask()).tolist() == ids
        token_id = pick.choice(ids)
        for each in (matcher, reference):
            each.reset() if each.position > 4 else each.accept_token(token_id)
