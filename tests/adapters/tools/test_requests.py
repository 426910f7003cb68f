import json
import pickle
import random
from datetime import date

import jsonschema
import pydantic
import pytest
import transformers
from tokenizer_files import chat_template, gguf_file, llama, llama3_folder, mistral_file
from tool_examples import CALLS, QUESTION, TOOLS, assistant, calls_of
from walks import BACKENDS, BYTES, after, random_text, taker

import vocabridge as vb
from vocabridge import Grammar
from vocabridge.engines.vllm import ConstrainedRequest
from vocabridge.tools.known import KNOWN

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


def hermes(name, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


OSLO, ALL = hermes("weather", city="Oslo"), hermes("weather_all")


def book(day: date, seats: int = 1):
    """Book a table."""


class Refund(pydantic.BaseModel):
    order: int


@pytest.mark.parametrize(
    "tool",
    [
        {"type": "function", "function": {"name": "weather", "parameters": CITY}},
        {"type": "function", "name": "weather", "parameters": CITY},
        {"name": "weather", "input_schema": CITY},
        {"name": "weather", "inputSchema": CITY},
    ],
)
def test_each_form_of_a_definition(tool):
    takes = taker(Grammar.tools([tool], "hermes"))
    assert takes(OSLO)
    assert not any(map(takes, [hermes("weather", city=1), hermes("weather"), hermes("weather", city="", more=1)]))


def test_functions_and_models_give_validated_arguments():
    text = hermes("book", day="2027-03-01") + hermes("Refund", order=7)
    first, second = after(Grammar.tools([book, Refund], "hermes"), text).result().tool_calls
    assert (first.arguments, first.parsed["day"]) == ({"day": "2027-03-01"}, date(2027, 3, 1))
    assert (second.parsed, first.id == second.id) == (Refund(order=7), False)


def test_each_tool_has_its_own_definitions():
    def tool(name, kind):
        return {
            "name": name,
            "parameters": {"properties": {"x": {"$ref": "#/$defs/X"}}, "$defs": {"X": {"type": kind}}},
        }

    takes = taker(Grammar.tools([tool("a", "string"), tool("b", "integer")], "hermes"))
    assert [takes(hermes(name, x=x)) for name in "ab" for x in ("s", 1)] == [True, False, False, True]


@pytest.mark.parametrize(
    ("options", "taken"),
    [
        ({}, ["Hi", OSLO, ALL, OSLO + ALL, "Hi " + OSLO]),
        ({"parallel": False}, ["Hi", OSLO, ALL, "Hi " + OSLO]),
        ({"tool_choice": "required"}, [OSLO, ALL, OSLO + ALL]),
        ({"tool_choice": {"type": "any", "disable_parallel_tool_use": True}}, [OSLO, ALL]),
        ({"tool_choice": "none"}, ["Hi"]),
        ({"tool_choice": "weather"}, [OSLO]),
        ({"tool_choice": {"type": "function", "function": {"name": "weather_all"}}}, [ALL]),
        (
            {"tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": TOOLS[2:]}}},
            ["Hi", ALL],
        ),
        ({"content": Grammar.choice(["Yes"])}, [OSLO, ALL, OSLO + ALL]),
    ],
)
def test_the_choice_of_tools(options, taken):
    takes = taker(Grammar.tools(TOOLS, "hermes", **options))
    assert list(filter(takes, ["Hi", OSLO, ALL, OSLO + ALL, "Hi " + OSLO])) == taken


def test_an_answer_under_its_own_grammar():
    grammar = Grammar.tools(TOOLS, "hermes", content=Grammar.json_schema(Refund))
    message = after(grammar, '<think>Hm.</think>\n{"order": 3}').result()
    assert (message, message.parsed) == (vb.Message("Hm.", '{"order": 3}'), Refund(order=3))


@pytest.mark.parametrize(
    ("tools", "options", "cause"),
    [
        (TOOLS[0], {}, "must be a list"),
        (TOOLS * 2, {}, "two tools are named 'plan_trip'"),
        ([{"parameters": {}}], {}, "with a name"),
        (TOOLS, {"tool_choice": "whether"}, "not 'whether'"),
        ([], {"tool_choice": "required"}, "there is no tool"),
        ([{"name": "a", "parameters": {"properties": {"x": {"$ref": "#/none"}}}}], {}, "tool 'a'"),
        ([{"name": f"t{number}"} for number in range(2001)], {}, "number of tools"),
    ],
)
def test_bad_requests_name_their_cause(tools, options, cause):
    with pytest.raises(vb.GrammarError, match=cause):
        vb.Constraint(Grammar.tools(tools, "hermes", **options), BYTES)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", KNOWN)
def test_random_turns_give_valid_calls(name, backend):
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in TOOLS}
    grammar = Grammar.tools(TOOLS, name, "required", parallel=False)
    constraint, rng = vb.Constraint(grammar, BYTES, backend), random.Random(0)
    for _ in range(3):
        matcher = constraint.matcher(finish_within=160)
        text = random_text(matcher, rng)
        [call] = matcher.result().tool_calls
        jsonschema.validate(call.arguments, schemas[call.name])
        assert grammar.parse(text) == matcher.result()


def test_a_stream_shows_each_part_as_it_comes():
    matcher = vb.Constraint(Grammar.tools(TOOLS, "hermes"), BYTES).matcher()
    seen = []
    for byte in f"<think>Hm</think>Go {OSLO}".encode():
        matcher.accept_token(byte)
        seen.append(matcher.partial())
    assert {message.content for message in seen} == {None, "G", "Go"}
    cities = [call.arguments.get("city") for message in seen for call in message.tool_calls]
    assert list(dict.fromkeys(cities)) == [None, "", "O", "Os", "Osl", "Oslo"]
    assert {call.id for message in seen for call in message.tool_calls} == {matcher.result().tool_calls[0].id}


def test_a_grammar_of_tools_travels():
    grammar = Grammar.tools([book, *TOOLS], "hermes")
    assert calls_of(after(pickle.loads(pickle.dumps(grammar)), OSLO).result()) == [("weather", {"city": "Oslo"})]
    takes = taker(ConstrainedRequest.from_json(ConstrainedRequest(grammar).to_json()).grammar)
    assert (takes(OSLO), takes(hermes("whether"))) == (True, False)


def llama3():
    return transformers.AutoTokenizer.from_pretrained(llama3_folder()), {}


def qwen():
    return llama(gguf_file("qwen35")), {"chat_template": chat_template("Qwen-Qwen2.5-7B-Instruct")}


def mistral():
    return mistral_file("tekken_240911.json"), {"chat_template": chat_template("mistralai-Mistral-Nemo-Instruct-2407")}


@pytest.mark.parametrize("backend", ["automaton", "llguidance"])
@pytest.mark.parametrize("model", [llama3, qwen, mistral])
def test_real_special_tokens(model, backend):
    tokenizer, variables = model()
    constraint = vb.Constraint(Grammar.tools(TOOLS, tokenizer, **variables), tokenizer, backend)

    def turn(message):
        prompt = vb.encode_chat(tokenizer, QUESTION, tools=TOOLS, **variables)
        whole = vb.encode_chat(tokenizer, [*QUESTION, message], add_generation_prompt=False, tools=TOOLS, **variables)
        matcher = constraint.matcher()
        for token_id in whole[len(prompt) :]:
            if not matcher.is_finished:
                matcher.accept_token(token_id)
        assert matcher.is_finished
        return matcher.result()

    message = turn(assistant(CALLS[:1]))
    assert calls_of(message) == CALLS[:1]
    assert turn(message.to_openai()) == message
    assert turn(assistant([], "No.")) == vb.Message(content="No.")


def test_the_spelling_of_a_special_marker_is_no_call_and_no_content():
    tokenizer, variables = mistral()
    grammar = Grammar.tools(TOOLS, tokenizer, **variables)
    matcher = vb.Constraint(grammar, tokenizer).matcher()
    spelled = matcher.vocab.spell(b"[TOOL_CALLS][")
    assert matcher.validate(spelled) < len(spelled)
    with pytest.raises(vb.GrammarError, match="knows only text"):
        vb.Constraint(grammar, tokenizer, "kbnf")
