"""Time tool calls beside structural tags, and then streaming, budgets, many keys and unique items."""

import json
import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests" / "support"))

import llguidance
import llguidance.numpy
import peers
import xgrammar
from arguments import models_and_cases, schema_parser
from timing import Stopwatch, Table, Unsupported, forget_grammars, new_server, race

import vocabridge as vb

TRIGGER, END = "<tool_call>", "}\n</tool_call>"


def tool(number):
    properties = {
        f"query_{number}": {"type": "string"},
        "limit": {"type": "integer", "minimum": 1, "maximum": 10 + number},
        "order": {"enum": ["newest", "oldest", f"by_{number}"]},
    }
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"name": f"search_{number}", "parameters": parameters | {"additionalProperties": False}}


def beginning(each):
    return f'{TRIGGER}\n{{"name": "{each["name"]}", "arguments": '


def turn(model, each, words):
    key = next(iter(each["parameters"]["properties"]))
    arguments = json.dumps({key: words, "limit": 3, "order": "newest"})
    return model.encode(f"Let me look for {words} in the records.\n{beginning(each)}{arguments}{END}")


def ours(model, tools):
    constraint = vb.Constraint(vb.Grammar.tools(tools, "hermes"), model.vocab)
    return lambda ids: follow(constraint.matcher(), ids)


def follow(matcher, ids):
    for token_id in ids:
        matcher.mask()
        matcher.accept_token(token_id)


def with_llguidance(model, tools):
    tags = [
        llguidance.StructTag(trigger=TRIGGER, begin=beginning(each), grammar=each["parameters"], end=END)
        for each in tools
    ]
    grammar = llguidance.StructTag.to_grammar(tags, assume_special=False)
    start = llguidance.LLMatcher(peers.ll_tokenizer(model), grammar)
    mask = llguidance.numpy.allocate_token_bitmask(1, model.vocab.size)

    def run(ids):
        matcher = start.deep_copy()
        for token_id in ids:
            llguidance.numpy.fill_next_token_bitmask(matcher, mask)
            assert matcher.consume_token(token_id)

    return run


def with_xgrammar(model, tools):
    tags = [xgrammar.StructuralTagItem(begin=beginning(each), schema=each["parameters"], end=END) for each in tools]
    compiled = peers.xgrammar_compiler(model).compile_structural_tag(tags, [TRIGGER])
    mask = xgrammar.allocate_token_bitmask(1, model.vocab.size)

    def run(ids):
        matcher = xgrammar.GrammarMatcher(compiled)
        for token_id in ids:
            matcher.fill_next_token_bitmask(mask)
            assert matcher.accept_token(token_id)

    return run


def tool_turns(model, compile_tools, tools):
    def first(tools, ids):
        (run := compile_tools(model, tools))(ids)
        return run

    changed, watch = [*tools[:-1], tool(int(tools[-1]["name"][7:]) + 100_000)], Stopwatch()
    run = watch(first, tools, turn(model, tools[0], "old maps"))
    watch(run, turn(model, tools[0], "cheap flights"))
    watch(first, changed, turn(model, changed[0], "red wine"))
    return zip(["compile and first turn", "a later turn", "one tool changed"], zip(watch.laps), strict=True)


def steps(matcher, ids, after_each=lambda: None):
    def step(token_id):
        matcher.mask()
        matcher.accept_token(token_id)
        after_each()

    watch = Stopwatch()
    for token_id in ids:
        watch(step, token_id)
    return watch.laps


def single_steps(model):
    table, words = Table(f"{model.name}, a step"), model.words[1000:]
    prose, records = model.encode(" ".join(words[:500])), [{"name": word, "n": 12} for word in words[:420]]
    tools = vb.Constraint(
        vb.Grammar.tools([{"name": "save", "parameters": {"properties": {"rows": {}}}}], "hermes"), model.vocab
    )
    keys = {"properties": {word: {"type": "integer"} for word in words[:200]}, "additionalProperties": False}
    call = beginning({"name": "save"}) + json.dumps({"rows": records}) + END
    workloads = {
        "free text before start_after": (lambda: tools.matcher(start_after="</x>"), prose),
        "free text under tools": (tools.matcher, prose),
        "200 keys in reverse": (
            matcher_for(model, keys),
            model.encode(json.dumps(dict.fromkeys(reversed(keys["properties"]), 1))),
        ),
        "1,000 unique items": (
            matcher_for(model, set[str]),
            model.encode(json.dumps(list(dict.fromkeys(words))[:1000])),
        ),
    }
    for name, (new_matcher, ids) in workloads.items():
        table.add(name, 0, steps(new_matcher(), ids))
    for name, matcher, text in (
        ("JSON", matcher_for(model, {})(), json.dumps(records)),
        ("a call", tools.matcher(), call),
    ):
        ids = model.encode(text)
        table.add(f"partial() of {name}, {len(ids)} tokens", 0, steps(matcher, ids, matcher.partial))
    table.show()


def matcher_for(model, schema):
    return vb.Constraint(vb.Grammar.json_schema(schema), model.vocab).matcher


def budgeted(model, spare, case):
    forget_grammars(model)
    constraint = peers.constraint(model, case)
    for stage, [ids] in case.stages.items():
        try:
            yield stage, steps(constraint.matcher(finish_within=spare and len(ids) + spare), ids)
        except vb.Error as error:  # a long document is cut for timing, and then has no ending that fits
            raise Unsupported from error


if __name__ == "__main__":
    for model, cases in models_and_cases(schema_parser(__doc__).parse_args()):
        new_server(model, model.other_cases)
        compilers = {"vocabridge": ours, "llguidance": with_llguidance, "xgrammar": with_xgrammar}
        contestants = {name: partial(tool_turns, model, each) for name, each in compilers.items()}
        for each in contestants.values():
            list(each([tool(999_999)]))  # vocabularies are built once
        for count in 1, 10, 100:
            lists = [[tool(count * 1000 + run * count + at) for at in range(count)] for run in range(5)]
            race(f"{model.name}, {count} tools", contestants, lists)
        single_steps(model)
        spares = {"no budget": None, "far from the end": 1000, "8 tokens to spare": 8}
        race(f"{model.name} budgets", {name: partial(budgeted, model, spare) for name, spare in spares.items()}, cases)
