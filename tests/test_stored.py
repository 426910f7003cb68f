"""What users stored with a release must open in every later one. The files were written by that release."""

import pickle
from pathlib import Path

import pytest
from stored_types import Pet

import vocabridge as vb
from vocabridge.engines.vllm import ConstrainedRequest

STORED = Path(__file__).parent / "stored"
OLD = pickle.loads((STORED / "0.1.1.pickle").read_bytes())


def test_a_vocabulary():
    vocab = OLD["vocabulary"]
    assert (len(vocab), vocab.size, vocab[257], vocab.encoding) == (258, 260, b"<t>", "byte-level")
    assert (vocab.eos_origins, vocab.special_ids, vocab.fallback_ids) == (("a config",), {256, 257}, {65})


@pytest.mark.parametrize(
    ("name", "ids", "result"),
    [
        ("schema", b"12", 12),
        ("model", b'{"name": "Rex"}', Pet(name="Rex")),
        ("regex", b"aa", "aa"),
        ("choice", b"b", "b"),
        ("kbnf", b"a", "a"),
        ("gbnf", b"a", "a"),
        ("lark", [97, 257], "a<t>"),
        (
            "template",
            b'a {"name": "Rex"} {"n": 2} yz end;\n',
            {"c": "a", "pet": Pet(name="Rex"), "n": 4, "s": "yz", "r": "end"},
        ),
    ],
)
def test_grammars_and_constraints(name, ids, result):
    assert OLD["constraints"][name].leading_space == (name == "choice")
    for constraint in OLD["constraints"][name], vb.Constraint(OLD["grammars"][name], OLD["vocabulary"]):
        matcher = constraint.matcher()
        for token_id in [*ids, 256]:
            matcher.accept_token(token_id)
        assert matcher.result() == result


def test_a_vllm_request():
    request = ConstrainedRequest.from_json((STORED / "0.1.1-request.json").read_text())
    assert request == ConstrainedRequest(vb.Grammar("json_schema", '{"type": "integer"}', 8), "kbnf", "</think>", True)
