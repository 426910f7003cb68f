"""Every chat template in llama.cpp's source: what it renders is accepted and parses back, or it is refused."""

from contextlib import suppress

import pytest
from models import llama_cpp_source
from tokenizer_files import chat_template
from tool_examples import CALLS, QUESTION, TOOLS, assistant, calls_of
from walks import BYTES

import vocabridge as vb
from vocabridge.automaton.token_sets import shared_length
from vocabridge.prompts import render_chat
from vocabridge.vocab.table import TokenTable

NO_TOKENIZER = TokenTable([], "bytes", template_tokens={"bos_token": "", "eos_token": ""})
NAMES = sorted(path.stem for path in (llama_cpp_source() / "models" / "templates").glob("*.jinja"))


def rendered(template, *messages, **variables):
    return render_chat(NO_TOKENIZER, [*QUESTION, *messages], template, tools=TOOLS, **variables)


def turns(template, message, **variables):
    """What the model may have written for a message. Many templates render an old turn unlike the prompt for it."""
    prompt = rendered(template, add_generation_prompt=True, **variables)
    whole = rendered(template, {"reasoning_content": ""} | message, add_generation_prompt=False, **variables)
    shared = shared_length(prompt, whole)
    whole = whole.partition("<|START_OF_TURN_TOKEN|><|SYSTEM_TOKEN|>Write")[0]
    if shared == len(prompt) and not prompt.rstrip().endswith("<think>"):
        return [whole[shared:]]
    closings = ["", "</think>", "<|END_THINKING|>", "[BEGIN FINAL RESPONSE]"]
    starts = range(max(shared - 30, whole.rindex("Where to?") + len("Where to?")), shared + 60)
    starts = [
        at for at in starts if at == shared or whole[:at].endswith((">", "]")) or whole.startswith(("<", "[", "`"), at)
    ]
    return [closing + whole[start:] for closing in closings for start in starts]


def results(constraint, texts):
    for text in texts:
        matcher = constraint.matcher()
        if matcher.validate([*text.encode(), 256]) > len(text.encode()):
            for byte in text.encode():
                matcher.accept_token(byte)
            yield matcher.result()


def renders(template, calls):
    """Some templates print a content of None, and others give an empty one its own markup."""
    found = []
    for message in assistant(calls, ""), assistant(calls, None):
        with suppress(vb.UsageError):
            turn = rendered(template, {"reasoning_content": ""} | message).partition("Where to?")[2]
            if "Paulo" in turn and all(name in turn for name, _ in calls):
                found.append((len(turn), message))
    return min(found, key=lambda pair: pair[0])[1] if found else None


def working(name):
    with suppress(vb.GrammarError):
        return vb.Grammar.tools(TOOLS, chat_template(name))


def test_most_templates_work():
    assert sum(working(name) is not None for name in NAMES) >= 60


@pytest.mark.parametrize("name", NAMES)
def test_a_rendered_turn_parses_back(name):
    template = chat_template(name)
    if working(name) is None:
        with pytest.raises(vb.GrammarError, match="name a format"):
            vb.Grammar.tools(TOOLS, template)
        return
    constraint = vb.Constraint(vb.Grammar.tools(TOOLS, template, "required"), BYTES)
    automatic = vb.Constraint(working(name), BYTES)
    for calls in CALLS[:1], CALLS[:2], CALLS[::2]:
        if not (message := renders(template, calls)):
            assert len(calls) > 1
            continue
        texts = turns(template, message)
        assert calls in list(map(calls_of, results(automatic, texts)))
        assert {str(calls_of(found) == calls) for found in results(constraint, texts)} == {"True"}
        for right, wrong in ("plan_trip", "plan_tour"), ("budget", "budge"), ("1200.5", "lots"):
            assert not list(results(constraint, [text.replace(right, wrong) for text in texts]))
            assert len(texts) > 1 or not list(results(automatic, [texts[0].replace(right, wrong)]))
    answers = results(automatic, turns(template, assistant([], "Just go, 好.")))
    assert vb.Message(content="Just go, 好.") in answers


@pytest.mark.parametrize(
    ("name", "variables"),
    [
        ("Qwen-Qwen3-0.6B", {}),
        ("Qwen3.5-4B", {}),
        ("GLM-4.7-Flash", {}),
        ("Kimi-K3", {}),
        ("MiniMax-M2", {}),
        ("google-gemma-4-31B-it", {"enable_thinking": True}),
        ("deepseek-ai-DeepSeek-V3.2", {"thinking": True}),
    ],
)
def test_reasoning_and_text_come_apart_from_calls(name, variables):
    template = chat_template(name)
    constraint = vb.Constraint(vb.Grammar.tools(TOOLS, template, **variables), BYTES)
    message = assistant(CALLS[1:], "One moment.", reasoning_content="They want\nthe weather.")
    prompt = rendered(template, add_generation_prompt=True, **variables)
    [found] = results(constraint, [rendered(template, message, **variables).removeprefix(prompt)])
    assert (found.reasoning, found.content, calls_of(found)) == ("They want\nthe weather.", "One moment.", CALLS[1:])


def test_a_prompt_that_closes_the_reasoning_leaves_none():
    grammar = vb.Grammar.tools(TOOLS, chat_template("Qwen3.5-4B"), "required", enable_thinking=False)
    assert vb.Constraint(grammar, BYTES).matcher().validate(b"Hm") == 0


CITY = '{"city": "Oslo"}'


@pytest.mark.parametrize(
    ("name", "text", "content"),
    [
        ("openai-gpt-oss-120b", f"<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{CITY}", None),
        (
            "openai-gpt-oss-120b",
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary<|message|>My plan.<|end|>"
            f"<|start|>assistant<|channel|>commentary to=functions.weather<|constrain|>json<|message|>{CITY}<|call|>",
            "My plan.",
        ),
        (
            "meta-llama-Llama-3.1-8B-Instruct",
            f'<|python_tag|>{{\n  "type": "function",\n  "name": "weather",\n  "parameters": {CITY}\n}}<|eom_id|>',
            None,
        ),
        ("meta-llama-Llama-3.2-3B-Instruct", f"<function=weather>{CITY}</function>", None),
        ("meta-llama-Llama-3.3-70B-Instruct", f'Sure. {{"name":"weather","parameters":{CITY}}}', "Sure."),
    ],
)
def test_the_variants_that_models_write(name, text, content):
    constraint = vb.Constraint(working(name), BYTES)
    [found] = results(constraint, [text])
    assert (found.content, calls_of(found)) == (content, [("weather", {"city": "Oslo"})])
    assert not list(results(constraint, [text.replace("weather", "whether")]))
