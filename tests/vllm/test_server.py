import openai
import pytest
from examples import run_examples
from models import SMOLLM2
from vllm_server import serving

import vocabridge as vb
from vocabridge.engines.vllm import ConstrainedRequest
from vocabridge.formatron import FormatterBuilder

QUESTION = [{"role": "user", "content": "In which year did World War II end?"}]


@pytest.fixture(scope="module")
def client():
    """As the released docs start it: with the scheduler alone."""
    with serving(SMOLLM2) as client:
        yield client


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


def test_beam_search_gives_no_unconstrained_result(client):
    request = ConstrainedRequest(vb.Grammar.regex("[0-9]{4}"))
    with pytest.raises(vb.UsageError, match="beam"):
        request.extra_body(use_beam_search=True)
    body = request.extra_body() | {"use_beam_search": True}
    [choice] = client.chat.completions.create(model=SMOLLM2, messages=QUESTION, max_tokens=2, extra_body=body).choices
    with pytest.raises(vb.GenerationError, match="does not fit"):
        request.result(choice.model_copy(update={"finish_reason": "stop"}))


def test_what_has_no_result_gets_a_true_message(client):
    request = ConstrainedRequest(vb.Grammar.regex("7"))
    options = {"model": SMOLLM2, "messages": QUESTION, "extra_body": request.extra_body()}
    with pytest.raises(vb.UsageError, match="chunk of a stream"):
        request.result(list(client.chat.completions.create(**options, stream=True))[-1].choices[0])
    with pytest.raises(openai.BadRequestError, match="excludes response_format"):
        client.chat.completions.create(**options, response_format={"type": "json_object"})


def test_the_example(client):
    run_examples("docs/engines/vllm.md", slice(1, 2), client=client)
