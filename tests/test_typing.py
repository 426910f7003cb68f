"""A type checker knows the type of each result."""

import subprocess
import sys

import pytest

PROGRAM = """
from typing import Any, Literal, assert_type

from pydantic import BaseModel, TypeAdapter

import vocabridge as vb
from vocabridge.engines import exllamav2, exllamav3, llamacpp, transformers, vllm

class Pet(BaseModel): ...

grammar = vb.Grammar.json_schema(list[Pet])
constraint = vb.Constraint(grammar, "a model")
assert_type(constraint.matcher().fork().result(), list[Pet])
assert_type(vb.Grammar.json_schema(Pet), vb.Grammar[Pet])
assert_type(vb.Grammar.json_schema(Pet | None), vb.Grammar[Pet | None])
assert_type(vb.Grammar.json_schema(Literal["a"]), vb.Grammar[Literal["a"]])
assert_type(vb.Grammar.json_schema(TypeAdapter(set[int])), vb.Grammar[set[int]])
assert_type(vb.Grammar.json_schema({"type": "null"}), vb.Grammar[Any])
assert_type(vb.Grammar.regex("a"), vb.Grammar[str])
assert_type(exllamav2.ConstraintFilter(constraint, None).result(), list[Pet])
assert_type(exllamav3.ConstraintFilter(constraint, None).result(), list[Pet])
assert_type(llamacpp.ConstraintLogitsProcessor(constraint).result(), list[Pet])
assert_type(llamacpp.generate(None, constraint, "").result(), list[Pet])
assert_type(vllm.ConstrainedRequest(grammar).result(None), list[Pet])
assert_type(llamacpp.generate(None, Pet, "").result(), Pet)
assert_type(transformers.generate(None, None, Pet, "").result(), Pet)
for generation in transformers.ConstraintLogitsProcessor(constraint).generations(None):
    assert generation
    assert_type(generation.result(), list[Pet])

# What gives a list of pets also gives an object.
any_grammar: vb.Grammar[object] = grammar
any_constraint: vb.Constraint[object] = constraint
any_matcher: vb.Matcher[object] = constraint.matcher()
"""


@pytest.mark.slow
def test_result_types():
    check = subprocess.run([sys.executable, "-m", "mypy", "-c", PROGRAM], capture_output=True, text=True)
    assert check.returncode == 0, check.stdout
