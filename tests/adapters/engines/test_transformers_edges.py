"""Pipelines, encoder-decoder models, and options that hide something from a logits processor."""

import pytest
import torch
import transformers
from models import SMOLLM2

import vocabridge as vb
from vocabridge.engines.transformers import ConstraintLogitsProcessor, generate

IDS = {"vocab_size": 49152, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 3}
TWO_STACKS = {"d_model": 8, "decoder_start_token_id": 1} | {
    f"{side}_{size}": 1 for side in ("encoder", "decoder") for size in ("layers", "attention_heads", "ffn_dim")
}
PROMPT = torch.tensor([[50, 60]])


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(SMOLLM2, padding_side="left")


@pytest.fixture(scope="module")
def model():
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(n_embd=8, n_layer=1, n_head=1, **IDS)).eval()


def processor_for(tokenizer, *patterns, **options):
    return ConstraintLogitsProcessor([vb.Constraint(vb.Grammar.regex(each), tokenizer) for each in patterns], **options)


def results(processor, output):
    return [generation.result() for generation in processor.generations(output)]


def test_a_processor_that_was_not_called_says_so(model, tokenizer):
    with pytest.raises(vb.UsageError, match="not called"):
        processor_for(tokenizer, "1").generations(model.generate(PROMPT, max_new_tokens=2))


@pytest.mark.parametrize("beams", [1, 2])
def test_a_forced_first_token_is_part_of_the_prompt(tokenizer, beams):
    bart = transformers.BartForConditionalGeneration(transformers.BartConfig(**IDS, **TWO_STACKS))
    processor = processor_for(tokenizer, "123")
    output = bart.generate(PROMPT, logits_processor=[processor], forced_bos_token_id=7, num_beams=beams)
    assert (output[0, 1], results(processor, output)) == (7, ["123"])
    assert generate(bart, tokenizer, vb.Grammar.regex("45"), "Hi", forced_bos_token_id=7).result() == "45"


def test_whisper_which_returns_no_prompt(tokenizer):
    config = transformers.WhisperConfig(**IDS, **TWO_STACKS, max_source_positions=4, begin_suppress_tokens=None)
    processor = processor_for(tokenizer, "123")
    whisper = transformers.WhisperForConditionalGeneration(config)
    output = whisper.generate(torch.zeros(1, 80, 8), logits_processor=[processor], max_new_tokens=9)
    assert results(processor, output) == ["123"]


def test_a_row_that_a_stop_string_ends(model, tokenizer):
    processor = processor_for(tokenizer, "12", "345678")
    options = {"stop_strings": ["2"], "tokenizer": tokenizer, "max_new_tokens": 9}
    assert results(processor, model.generate(PROMPT.repeat(2, 1), logits_processor=[processor], **options)) == [
        "12",
        "345678",
    ]


def test_a_pipeline(model, tokenizer):
    pipeline = transformers.pipeline("text-generation", model, tokenizer=tokenizer, do_sample=True, max_new_tokens=3)
    processor = processor_for(tokenizer, "[0-9]{3}")
    output = pipeline(["a", "b"], logits_processor=[processor], num_return_sequences=2)
    assert results(processor, output) == [each["generated_text"][1:] for group in output for each in group]

    processor = processor_for(tokenizer, "1", "2")
    with pytest.raises(vb.UsageError, match="batch_size"):
        pipeline(["a", "b"], logits_processor=[processor], num_return_sequences=2)
    output = pipeline(["a", "b"], logits_processor=[processor], num_return_sequences=2, batch_size=2)
    assert results(processor, output) == ["1", "1", "2", "2"]


def test_reuse_under_a_custom_generate(model, tokenizer, tmp_path):
    (tmp_path / "custom_generate").mkdir()
    (tmp_path / "custom_generate" / "generate.py").write_text(
        "import torch\n"
        "def generate(model, inputs, logits_processor, **_):\n"
        "    for _ in range(3):\n"
        "        scores = logits_processor[0](inputs, model(inputs).logits[:, -1])\n"
        "        inputs = torch.cat([inputs, scores.argmax(-1, keepdim=True)], 1)\n"
        "    return inputs\n"
    )
    processor = processor_for(tokenizer, "12")
    for prompt in PROMPT, PROMPT + 1:
        output = model.generate(
            prompt, logits_processor=[processor], custom_generate=str(tmp_path), trust_remote_code=True
        )
        assert results(processor, output) == ["12"]


def test_beside_embeddings_the_ids_show_whether_the_prompt_ends_with_the_marker(model, tokenizer):
    ids = torch.tensor([tokenizer.encode("Answer:")])
    options = {"inputs_embeds": model.get_input_embeddings()(ids), "max_new_tokens": 12}
    processor = processor_for(tokenizer, "12", start_after="Answer:")
    assert results(processor, model.generate(input_ids=ids, logits_processor=[processor], **options)) == ["12"]
    with pytest.raises(vb.GenerationError, match="incomplete"):
        results(processor, model.generate(logits_processor=[processor], **options))
