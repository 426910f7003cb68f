"""Each library, set up for a model. These compile a case, or raise `Unsupported`."""

import contextlib
import json
import sys
from functools import cache, partial

import llguidance
import llguidance.hf
import xgrammar
from timing import Unsupported

import vocabridge as vb
import vocabridge.formatron

# isort: split
from formatron.formatter import FormatterBuilder
from formatron.integrations.transformers import create_engine_vocabulary
from formatron.schemas.json_schema import create_schema

sys.modules["kbnf.triton_logits_mask"] = None  # where Triton is installed, Formatron tries its GPU kernel on a CPU


@contextlib.contextmanager
def may_refuse():
    try:
        yield
    except Exception as error:
        raise Unsupported from error


def constraint(model, case, backend=None):
    with may_refuse():
        return vb.Constraint(case.grammar, model.vocab, backend)


ll_tokenizer = cache(lambda model: llguidance.hf.from_tokenizer(model.tokenizer))


def ll_grammar(case):
    with may_refuse():
        return llguidance.grammar_from(case.grammar.kind, case.grammar.source)


def ll_matcher(model, case):
    matcher = llguidance.LLMatcher(ll_tokenizer(model), ll_grammar(case), log_level=0)
    if matcher.is_error():
        raise Unsupported
    return matcher


@cache
def xgrammar_compiler(model):
    info = xgrammar.TokenizerInfo.from_huggingface(model.tokenizer, vocab_size=model.vocab.size)
    return xgrammar.GrammarCompiler(info, max_threads=1, cache_enabled=False)


def xgrammar_grammar(model, case):
    compiler = xgrammar_compiler(model)
    compilers = {
        "json_schema": partial(compiler.compile_json_schema, strict_mode=False),
        "regex": compiler.compile_regex,
    }
    with may_refuse():
        return compilers[case.grammar.kind](case.grammar.source)


formatron_vocabulary = cache(lambda model: create_engine_vocabulary(model.tokenizer))


def formatter(model, case):
    builder = case.builder or FormatterBuilder()
    with may_refuse():
        if case.grammar.kind == "json_schema":
            schema = json.loads(case.grammar.source)
            if explodes_in_formatron(schema):
                raise Unsupported
            names = {"$id": "urn:case", "$schema": "https://json-schema.org/draft/2020-12/schema"}
            builder.append_str(f"{builder.json(create_schema(schema | names))}")
        elif case.grammar.kind == "regex":
            builder.append_str(f"{builder.regex(case.grammar.source)}")
        return builder.build(formatron_vocabulary(model), model.tokenizer.decode)


def explodes_in_formatron(schema):
    """These take it minutes, and cannot be interrupted."""
    if isinstance(schema, list):
        return any(map(explodes_in_formatron, schema))
    if not isinstance(schema, dict):
        return False
    properties, required = schema.get("properties"), schema.get("required")
    optional = len(properties) - len(required if isinstance(required, list) else ()) if properties else 0
    bounds = [schema.get(keyword) for keyword in ("maxLength", "maxItems")]
    too_big = optional > 6 or any(isinstance(bound, int) and bound > 64 for bound in bounds)
    return too_big or explodes_in_formatron(list(schema.values()))
