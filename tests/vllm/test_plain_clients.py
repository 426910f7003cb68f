"""A server with the middleware, a reasoning parser and a tool parser, on a tiny random model that biases steer."""

import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pydantic
import pytest
import transformers
from examples import run_examples
from matrix import build_model
from models import SMOLLM2, model_folder
from vllm_server import serving

import vocabridge as vb
from vocabridge.engines.vllm import ARGUMENT, MIDDLEWARE, ConstrainedRequest

TEMPLATE = "{{ messages[-1].content }}{% if thinking %}<think>{% endif %}"
UNIQUE = {"type": "array", "items": {"enum": [1, 2]}, "uniqueItems": True, "minItems": 2}
PARAMETERS = {"type": "object", "properties": {"n": {"enum": [7]}}, "required": ["n"], "additionalProperties": False}
TOOL = {"type": "function", "function": {"name": "f", "strict": True, "parameters": PARAMETERS}}
CALLING = ["<tool_call>", "</tool_call>", "}", '"', ":", "7", "{"]
THINKING = {"chat_template_kwargs": {"thinking": True}}


class Pair(pydantic.BaseModel):
    ids: set[bool] = pydantic.Field(min_length=2)


def with_markers(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_folder(SMOLLM2), chat_template=TEMPLATE)
    tokenizer.add_tokens(["<think>", "</think>", "<tool_call>", "</tool_call>"])
    return tokenizer


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return build_model(with_markers, tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def client(folder):
    parsers = {"reasoning_parser": "deepseek_v3", "tool_call_parser": "hermes", "enable_auto_tool_choice": True}
    with serving(str(folder), middleware=MIDDLEWARE, served_model_name=SMOLLM2, **parsers) as client:
        yield client


@pytest.fixture
def chat(client, folder):
    vocab = vb.load_vocabulary(folder)

    def chat(*preferred, method=client.chat.completions.create, **options):
        bias = {vocab.ids_for(text.encode())[0]: 100 - 10 * rank for rank, text in enumerate(preferred)}
        messages = [{"role": "user", "content": "Go"}]
        return method(model=SMOLLM2, messages=messages, temperature=0, logit_bias=bias, **{"max_tokens": 70} | options)

    return chat


def schema_format(schema):
    return {"type": "json_schema", "json_schema": {"name": "it", "schema": schema}}


def content(response):
    return response.choices[0].message.content


def test_a_schema_that_vllm_alone_cannot_enforce(chat, client):
    assert json.loads(content(chat("1", ",", response_format=schema_format(UNIQUE)))) == [1, 2]
    chunks = chat("2", ",", response_format=schema_format(UNIQUE), stream=True)
    assert json.loads("".join(chunk.choices[0].delta.content or "" for chunk in chunks)) == [2, 1]
    parsed = chat(method=client.chat.completions.parse, response_format=Pair, extra_body={"finish_within": 12})
    assert parsed.choices[0].message.parsed == Pair(ids={True, False})


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"json": {"const": [1]}, "disable_any_whitespace": True}, "[1]"),
        ({"regex": "(?!1)[12]"}, "2"),
        ({"choice": ["a.b"]}, "a.b"),
        ({"grammar": 'root ::= "7"'}, "7"),
        ({"grammar": 'start: "8"'}, "8"),
    ],
)
def test_structured_outputs(chat, client, options, text):
    assert content(chat("1", extra_body={"structured_outputs": options})) == text
    completion = client.completions.create(model=SMOLLM2, prompt="Go", extra_body={"structured_outputs": options})
    assert completion.choices[0].text == text


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"response_format": schema_format({"$ref": "#/none"})}, "#/none"),
        ({"structured_outputs": {"regex": "("}}, "invalid regex"),
        ({"structured_outputs": {"regex": "a"}, "use_beam_search": True}, "beam search"),
        ({"structured_outputs": {"regex": "1234"}, "finish_within": 2}, "needs 5 tokens"),
        ({"finish_within": 9}, "needs a response_format"),
        (ConstrainedRequest(vb.Grammar.regex("a"), start_after="").extra_body(), "start_after"),
        (ConstrainedRequest(vb.Grammar.regex("a")).extra_body(response_format={"type": "json_object"}), "one grammar"),
    ],
)
def test_a_bad_request_gets_a_400_even_as_a_stream(chat, client, body, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        chat(stream=True, extra_body=body)
    with pytest.raises(openai.AuthenticationError):
        chat(method=client.with_options(api_key="wrong").chat.completions.create, extra_body=body)


@pytest.mark.parametrize(
    "body",
    [
        {"structured_outputs": {"regex": "7"}},
        {"vllm_xargs": {ARGUMENT: ConstrainedRequest(vb.Grammar.regex("7")).to_json()}},
    ],
)
def test_reasoning_cannot_end_the_request_and_is_closed_in_time(chat, body):
    message = chat("<|im_end|>", "m", extra_body=body | THINKING | {"finish_within": 6}).choices[0].message
    assert (message.reasoning, message.content) == ("mmm", "7")


def test_strict_tools_beside_a_grammar(chat):
    options = {"tools": [TOOL], "tool_choice": "auto", "parallel_tool_calls": False}
    request = ConstrainedRequest(vb.Grammar.json_schema(UNIQUE))
    answer = chat("ERROR", "[", "1", ",", **options, extra_body=request.extra_body())
    assert request.result(answer.choices[0]) == [1, 2]
    [called] = chat("<|im_end|>", *CALLING, **options, extra_body=request.extra_body()).choices
    assert json.loads(called.message.tool_calls[0].function.arguments) == {"n": 7}
    with pytest.raises(vb.GenerationError, match="tool_calls"):
        request.result(called)


def test_a_call_that_must_be_made(chat):
    choice = {"type": "function", "function": {"name": "f"}}
    [called] = chat("<|im_end|>", *CALLING, tools=[TOOL], tool_choice=choice).choices
    [call] = called.message.tool_calls
    assert json.loads(call.function.arguments) == {"n": 7}


def test_many_clients_beside_a_costly_grammar(chat):
    def ask(number):
        pattern = str(number % 10) if number else "a?" * 100_000
        try:
            return content(chat(extra_body={"structured_outputs": {"regex": pattern}}))
        except openai.BadRequestError:
            return None

    with ThreadPoolExecutor(32) as pool:
        assert list(pool.map(ask, range(32))) == [None, *(str(number % 10) for number in range(1, 32))]


def test_the_example(client):
    run_examples("docs/engines/vllm.md", slice(2, 3), client=client)


class TestAParserThatAsksForPlainJson:
    @pytest.fixture(scope="class")
    @classmethod
    def client(cls, folder):
        parsers = {"tool_call_parser": "xlam", "enable_auto_tool_choice": True}
        with serving(str(folder), middleware=MIDDLEWARE, served_model_name=SMOLLM2, **parsers) as client:
            yield client

    def test_optional_arguments_come_in_any_order_which_vllm_alone_forbids(self, chat):
        parameters = PARAMETERS | {"properties": {"a": {"enum": [7]}, "b": {"enum": [7]}}, "required": []}
        tool = {"type": "function", "function": {"name": "f", "parameters": parameters}}
        options = {"tools": [tool], "tool_choice": {"type": "function", "function": {"name": "f"}}}
        [called] = chat(*',ba":7{}', **options).choices
        assert called.message.tool_calls[0].function.arguments == '{"b":7,"a":7}'
