import json
import os
import socket
import subprocess
import sys
import time

import openai
import pytest
from examples import run_examples
from models import SMOLLM2
from vllm_cpu import OPTIONS

import vocabridge as vb
from vocabridge.engines.vllm import ConstrainedRequest
from vocabridge.formatron import FormatterBuilder

QUESTION = [{"role": "user", "content": "In which year did World War II end?"}]


@pytest.fixture(scope="module")
def client():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        sys.executable,
        "-m",
        "vllm.entrypoints.cli.main",
        "serve",
        SMOLLM2,
        "--host=127.0.0.1",
        f"--port={port}",
    ]
    for name, value in OPTIONS.items():
        flag = "--" + name.replace("_", "-")
        command += [flag] if value is True else [flag, value if isinstance(value, str) else json.dumps(value)]
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none", max_retries=0)
    with subprocess.Popen(command, env=os.environ) as server:
        try:
            while not is_up(client):
                assert server.poll() is None
                time.sleep(1)
            yield client
        finally:
            server.terminate()


def is_up(client):
    try:
        return bool(client.models.list().data)
    except openai.APIConnectionError:
        return False


def ask(client, grammar, **options):
    request = ConstrainedRequest(grammar)
    body = request.extra_body(**options)
    response = client.chat.completions.create(model=SMOLLM2, messages=QUESTION, temperature=0, extra_body=body)
    return request.result(response.choices[0])


@pytest.mark.parametrize(
    ("grammar", "result"),
    [
        (vb.Grammar.json_schema({"type": "integer", "minimum": 1000, "maximum": 9999}), 1945),
        (vb.Grammar.regex("[0-9]{4}"), "1945"),
        (vb.Grammar.choice(["1945", "1812"]), "1945"),
        (vb.Grammar.kbnf('start ::= #"[0-9]{4}";'), "1945"),
        (vb.Grammar.lark("start: /[0-9]{4}/"), "1945"),
        (vb.Grammar.gbnf("root ::= [0-9]{4}"), "1945"),
    ],
)
def test_each_request_brings_its_own_grammar(client, grammar, result):
    assert ask(client, grammar) == result


def test_a_template_is_sent_as_data_and_captured_here(client):
    f = FormatterBuilder()
    f.append_str(f"In {f.choose('1945', '1812', capture_name='year')}.")
    assert ask(client, vb.Grammar.formatron(f)) == {"year": "1945"}


def test_streamed_completions(client):
    body = ConstrainedRequest(vb.Grammar.regex("1-2")).extra_body()
    chunks = client.completions.create(model=SMOLLM2, prompt="Count:", stream=True, extra_body=body)
    assert "".join(chunk.choices[0].text for chunk in chunks) == "1-2"


def test_a_bad_grammar_gets_a_400_with_its_cause(client):
    with pytest.raises(openai.BadRequestError, match="invalid regex at line 1, column 2"):
        ask(client, vb.Grammar.regex("("))


def test_a_failed_sequence_gets_an_error_and_the_server_goes_on(client):
    with pytest.raises(openai.InternalServerError):
        ask(client, vb.Grammar.regex("7"), allowed_token_ids=[1000])
    assert ask(client, vb.Grammar.regex("7")) == "7"


def test_the_example(client):
    run_examples("docs/engines/vllm.md", slice(1, 2), client=client)
