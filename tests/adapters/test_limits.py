"""Large and hostile grammars, in a child process that has a cap on its time and memory."""

import os
import subprocess
import sys

import pytest
from walks import BYTES

import vocabridge as vb
from vocabridge.readers.json_schema import decimals
from vocabridge.tree.limits import limited_work

PRELUDE = """
import json, resource, signal, sys
sys.modules["torch"] = None  # kbnf would load it, and it alone needs more address space than the cap
resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
import vocabridge as vb
from vocabridge.conformance.backend import EOS, VOCAB
G = vb.Grammar

def chain(length, link):
    definitions = {str(i): link({"$ref": f"#/$defs/{i + 1}"}) for i in range(length)}
    return {"$ref": "#/$defs/0", "$defs": definitions | {str(length): {}}}

def compiled(backend, grammar):
    signal.alarm(20)
    return vb.Constraint(grammar, VOCAB, backend).matcher()

def matches(backend, grammar, good, bad):
    matcher = compiled(backend, grammar)
    assert matcher.validate([*good.encode(), EOS]) == len(good) + 1, grammar.source[:80]
    assert matcher.validate([*bad.encode(), EOS]) <= len(bad), grammar.source[:80]

def refused(backend, grammar, cause):
    try:
        compiled(backend, grammar)
    except vb.GrammarError as error:
        assert cause in str(error), error
    else:
        raise AssertionError(grammar.source[:80])
"""

REWRITTEN = r"""
optionals = " ".join(f'"<{i}>"?' for i in range(300))
matches("kbnf", G.kbnf(f'start ::= {optionals} ".";'), "<3><299>.", "<3><2>.")
matches("kbnf", G.kbnf("start ::= " + '#"a*" ' * 30 + '".";'), "a" * 200 + ".", "b.")
matches("kbnf", G.kbnf("start ::= " + " | ".join(f'"{i}" x' for i in range(10000)) + '; x ::= "." | "!";'), "77.", "7")
for backend in "automaton", "kbnf", "llguidance":
    matches(backend, G.regex("(a|b)*a(a|b){30}"), "ba" + "b" * 30, "ab" + "b" * 30)
    matches(backend, G.regex(r"\w{2,3000}"), "x" * 3000, "x" * 3001)
    matches(backend, G.regex("((a{1000}){1000}){1000}|b"), "b", "a")
    matches(backend, G.choice(map(str, range(10000))), "9999", "10000")
    matches(backend, G.json_schema({"minLength": 2, "maxLength": 2**31}), '"ab"', '"a"')
    matches(backend, G.json_schema({"minItems": 2, "maxItems": 10**9}), "[1,2]", "[1]")
    matches(backend, G.json_schema({"properties": {f"k{i}": {"const": i} for i in range(500)}}), '{"k7":7}', '{"k7":8}')
    matches(backend, G.json_schema({"maxLength": 65535}), '"' + "ab c" * 15000 + '"', '"')
    matches(backend, G.json_schema({"maxLength": 65535}), '"Hi"', '"')
    matches(backend, G.regex(r"(\w+\s?){1,40}"), "the quick brown fox jumps over the lazy dog", "a " * 41)
matches(None, G.regex(r"(.{1,80}\n?){1,20}"), "line\n" * 20, "line\n" * 21)
matches(None, G.regex("(?i)" + r"\pL" * 80_000), "aB" * 40_000, "a")
matches(None, G.json_schema({"properties": {f"k{i}": {"const": i} for i in range(5000)}}), '{"k7":7}', '{"k7":8}')
matches(None, G.choice(map(str, range(50_000))), "49999", "50000")
compiled("llguidance", G.lark("start: r0\n" + "".join(f'r{i}:"a" r{i + 1}\n' for i in range(13000)) + 'r13000: "b"'))
"""

REFUSED = r"""
refused("kbnf", G.kbnf("start ::= " + "(" * 9999 + '"a"' + ")" * 9999 + ";"), "nesting")
refused("kbnf", G.kbnf("start ::= " + '"a" ' * 900_000 + ";"), "too complex")
refused("kbnf", G.kbnf('start ::= #ex"a.{30}b";'), "size limit")
refused("kbnf", G.regex("a{1000001}"), "repetition count")
refused("kbnf", G.regex("a" + "*" * 9999), "nesting")
refused("kbnf", G.json_schema({"multipleOf": 999999937}), "'multipleOf' at #")
refused("kbnf", G.json_schema({"allOf": [{"pattern": "a.{30}$"}, {"pattern": "b.{20}$"}]}), "'pattern' at #/allOf/0")
refused("kbnf", G.json_schema(chain(60, lambda ref: {"allOf": [ref, ref]})), "too complex")
refused("kbnf", G.json_schema(chain(60, lambda ref: {"anyOf": [ref, ref]})), "number of cases")
refused("kbnf", G.json_schema(chain(15000, lambda ref: ref)), "nesting")
refused("llguidance", G.json_schema(chain(30000, lambda ref: {"items": ref})), "too complex")
refused(None, G.lark("start: /" + "a?" * 100_000 + "/"), "too complex")
refused(None, G.lark("start: A\nA: " + '"a"?' * 50_000), "too complex")
refused(None, G("choice", json.dumps(["a"] * 50_001)), "number of choices")
for backend in "automaton", "kbnf", "llguidance":
    refused(backend, G("json_schema", '{"items":' * 128 + "true" + "}" * 128), "nesting")
    refused(backend, G("json_schema", "[" * 999_999), "invalid JSON Schema")
    refused(backend, G.json_schema({"enum": list(range(200_001))}), "number of values")
    refused(backend, G.json_schema({"minItems": 1_000_001}), "past the limit")
    refused(backend, G.gbnf("root ::= " + "(" * 9999), "nesting")
    refused(backend, G.regex("a?" * 100_000), "too complex")
    refused(backend, G.json_schema({"multipleOf": 999983}), "'multipleOf' at #")
    refused(backend, G.json_schema({"patternProperties": {f"k{i}x": {} for i in range(500)}}), "'patternProperties'")
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a cap on address space")
@pytest.mark.parametrize("cases", [REWRITTEN, REFUSED], ids=["rewritten", "refused"])
def test_under_a_cap(cases):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1"}  # each reserves memory
    child = subprocess.run([sys.executable, "-c", PRELUDE + cases], env=environment, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr[-2000:]


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: vb.Grammar.kbnf(" " * 4_000_001), "length"),
        (lambda: vb.Grammar.lark(" " * 250_001), "length"),
        (lambda: vb.Grammar.choice(["a"] * 50_001), "number of choices"),
        (lambda: vb.Grammar.json_schema({}, max_whitespace=1025), "max_whitespace"),
    ],
)
def test_sizes_are_checked_before_compiling(build, cause):
    with pytest.raises(vb.GrammarError, match=f"{cause}.* past the limit"):
        build()


def test_numbers_that_are_cached_do_not_change_a_verdict():
    def steps():
        with limited_work() as work:
            decimals.integers(123_456, 98_765_432)
        return work.spent

    vb.set_cache_size()
    assert steps() == steps() > 0


def test_a_bound_may_have_hundreds_of_digits():
    bound = int("1234567" * 37)
    matcher = vb.Constraint(vb.Grammar.json_schema({"type": "integer", "minimum": bound}), BYTES).matcher()
    assert matcher.validate([*b"%d" % bound, *BYTES.eos_ids]) == 260
    assert matcher.validate([*b"%d" % (bound - 1), *BYTES.eos_ids]) == 259
