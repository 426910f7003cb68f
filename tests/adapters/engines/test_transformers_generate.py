import pydantic
import pytest
import torch
import transformers
from models import SMOLLM2

import vocabridge as vb
from vocabridge.engines.transformers import ConstraintLogitsProcessor, generate
from vocabridge.engines.transformers.steps import can_be_stepped


class Person(pydantic.BaseModel):
    name: str = pydantic.Field(max_length=12)
    age: int = pydantic.Field(ge=0, le=130)
    home_city: str = pydantic.Field(max_length=12)


CHAT = [{"role": "user", "content": "Maria Lopez, 34, lives in Valencia. As JSON: name, age, home_city."}]
SIZES = {"vocab_size": 49152, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "eos_token_id": 2}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 2, "initializer_range": 0.5}
CONFIGS = {
    "full attention": transformers.LlamaConfig(**SIZES),
    "a sliding window": transformers.MistralConfig(**SIZES, sliding_window=4),
    "a recurrent state": transformers.MambaConfig(**SIZES),
}


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(SMOLLM2)


def tiny(name="full attention"):
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(CONFIGS[name]).double().eval()


def through_the_processor(model, tokenizer, **options):
    processor = ConstraintLogitsProcessor(vb.Constraint(vb.Grammar.json_schema(Person), tokenizer))
    prompt = torch.tensor([vb.encode_chat(tokenizer, CHAT)])
    return processor.generations(model.generate(prompt, logits_processor=[processor], max_new_tokens=400, **options))[0]


@pytest.mark.parametrize("name", CONFIGS)
@pytest.mark.parametrize("options", [{}, {"do_sample": True, "temperature": 0.7, "repetition_penalty": 1.5}])
def test_drafts_change_nothing_but_the_passes(tokenizer, name, options):
    """With the same random numbers, equal texts show that each position had the same distribution."""
    model, passes, tokens = tiny(name), 0, 0
    for seed in range(2):
        torch.manual_seed(seed)
        expected = through_the_processor(model, tokenizer, **options)
        torch.manual_seed(seed)
        generation = generate(model, tokenizer, Person, CHAT, **options)
        assert (generation.text, generation.tokens) == (expected.text, expected.tokens)
        passes, tokens = passes + generation.passes, tokens + generation.tokens - 1
    assert (passes == tokens) == (name == "a recurrent state")


def test_drafts_stop_if_transformers_renames_the_private_method_that_they_need(monkeypatch):
    assert can_be_stepped(model := tiny())
    monkeypatch.delattr(transformers.GenerationMixin, "_update_model_kwargs_for_generation")
    assert not can_be_stepped(model)


@pytest.mark.slow
def test_a_real_model_needs_half_of_the_passes(tokenizer):
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
    vb.set_cache_size()  # forget what the random models wrote
    calls = []
    model.register_forward_hook(lambda *_: calls.append(1))
    generation = generate(model, tokenizer, Person, CHAT)
    assert len(calls) == generation.passes <= generation.tokens / 2
    assert generation.text == generate(model, tokenizer, Person, CHAT, draft=False).text


def test_processors_and_streamers_see_each_real_token_once(tokenizer):
    histories, partials = [], []

    def record(ids, scores):
        histories.append(ids[0].tolist())
        return scores

    streamer = transformers.TextIteratorStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True)
    options = {"logits_processor": [record], "streamer": streamer, "on_token": lambda g: partials.append(g.partial())}
    generation = generate(tiny(), tokenizer, Person, CHAT, **options)
    assert histories == [histories[-1][: len(histories[0]) + count] for count in range(generation.tokens - 1)]
    assert ("".join(streamer), partials[-1]) == (generation.text, generation.result().model_dump())


@pytest.mark.parametrize(
    "options",
    [{}, {"num_beams": 2}, {"temperature": 0}, {"stop_strings": ["never"]}, {"cache_implementation": "static"}],
)
def test_every_way_finishes_within_its_budget(tokenizer, options):
    generation = generate(tiny(), tokenizer, list[str], "List:", finish_within=9, **options)
    assert (generation.tokens <= 9, type(generation.result())) == (True, list)


def test_a_batch_of_prompts_of_each_kind(tokenizer):
    model, prompts, seen = tiny(), ["Hi", [5, 6, 7], CHAT], []
    kinds = [{"type": "boolean"}, vb.Grammar.regex("[a-z]{9}"), Person]
    batch = generate(model, tokenizer, kinds, prompts, on_token=seen.append)
    alone = [generate(model, tokenizer, kind, prompt) for kind, prompt in zip(kinds, prompts, strict=True)]
    assert [each.result() for each in batch] == [each.result() for each in alone]
    assert len(seen) == sum(each.tokens for each in batch)
    assert len(generate(model, tokenizer, bool, "Hi", temperature=1.0, num_return_sequences=3)) == 3


def test_a_text_that_is_cut_off_mentions_the_budget(tokenizer):
    with pytest.raises(vb.GenerationError, match="finish_within"):
        generate(tiny(), tokenizer, Person, CHAT, max_tokens=4).result()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cache_implementation": "paged"}, "paged"),
        ({"finish_within": 3}, "needs 1[0-9] tokens"),
        ({"max_tokens": 0}, "nothing to generate"),
        ({"prompt": []}, "no tokens"),
    ],
)
def test_what_cannot_work_is_refused(tokenizer, options, cause):
    with pytest.raises(vb.UsageError, match=cause):
        generate(tiny(), tokenizer, Person, **{"prompt": CHAT} | options)
