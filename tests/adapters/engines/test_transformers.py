import re
from functools import cache

import pytest
import torch
import transformers
from matrix import Matrix, before_eos, bias_row
from models import SMOLLM2, model_folder
from walks import BACKENDS

import vocabridge as vb
from vocabridge.conformance.backend import EOS, OTHER_EOS, VOCAB, token
from vocabridge.conformance.engine import MAX_TOKENS, Outcome
from vocabridge.engines.transformers import ConstraintLogitsProcessor

PROMPT = torch.tensor([[*b"hi:"]])


class Transformers:
    def __init__(self, folder):
        self.model = transformers.AutoModelForCausalLM.from_pretrained(folder)
        self.vocab = vb.load_vocabulary(transformers.AutoTokenizer.from_pretrained(folder))
        self.processor_for = cache(
            lambda *rows: ConstraintLogitsProcessor([row.constraint for row in rows], start_after=rows[0].start_after)
        )

    def run(self, requests, bias):
        processor, row = self.processor_for(*requests), bias_row(bias, self.vocab.size)
        prompts = PROMPT.repeat(len(requests), 1)
        processors = [lambda _, scores: scores + row, processor]
        output = self.model.generate(prompts, logits_processor=processors, max_new_tokens=MAX_TOKENS)
        rows = zip(output[:, 3:].tolist(), processor.generations(output), strict=True)
        return [Outcome(before_eos(ids, self.vocab), generation.result) for ids, generation in rows]


@pytest.mark.slow
class TestMatrix(Matrix):
    @pytest.fixture(scope="class")
    @classmethod
    def engine(cls, folder):
        return Transformers(folder)


def tiny_model(seed):
    torch.manual_seed(seed)
    config = transformers.GPT2Config(
        vocab_size=VOCAB.size, n_embd=16, n_layer=1, n_head=1, bos_token_id=EOS, eos_token_id=EOS, pad_token_id=EOS
    )
    return transformers.GPT2LMHeadModel(config).eval()


@pytest.fixture(scope="module")
def model():
    return tiny_model(0)


@pytest.fixture(params=BACKENDS)
def constrain(request):
    return lambda pattern: vb.Constraint(vb.Grammar.regex(pattern), VOCAB, request.param)


def generate(model, processor, prompts=PROMPT, **options):
    options = {"max_new_tokens": 40, "attention_mask": torch.ones_like(prompts)} | options
    output = model.generate(prompts, logits_processor=[processor], **options)
    return output, processor.generations(output)


def written(row, prompt_length=3):
    """The text up to the first EOS, read from the output without the processor's help."""
    return b"".join(VOCAB[i] for i in before_eos(row[prompt_length:].tolist(), VOCAB)).decode()


MODES = {
    "greedy": {},
    "sampling": {"do_sample": True, "num_return_sequences": 3},
    "beams": {"num_beams": 4, "num_return_sequences": 3},
    "sampled beams": {"num_beams": 3, "do_sample": True},
    "assistant": {"assistant_model": tiny_model(1)},
    "sampled assistant": {"assistant_model": tiny_model(1), "do_sample": True},
    "prompt lookup": {"prompt_lookup_num_tokens": 3},
}


@pytest.mark.parametrize("mode", MODES)
def test_every_decoding_mode_is_constrained_run_after_run(model, constrain, mode):
    pattern = "(hi:[0-9]é){2,3}"
    processor = ConstraintLogitsProcessor(constrain(pattern))
    for prompt in (PROMPT, PROMPT, torch.tensor([[*b"hi:h"]]), torch.tensor([[*b"a longer"]])):
        output, generations = generate(model, processor, prompt, **MODES[mode])
        for row, generation in zip(output, generations, strict=True):
            text = written(row, prompt.shape[1])
            assert re.fullmatch(pattern, text)
            assert generation.result() == text


def test_the_last_output_can_be_the_next_prompt(model, constrain):
    processor = ConstraintLogitsProcessor(constrain("yes"))
    first, _ = generate(model, processor, eos_token_id=list(VOCAB.eos_ids))
    second, _ = generate(model, processor, first)
    assert written(second[0], first.shape[1]) == "yes"


@pytest.mark.parametrize("options", [{"do_sample": True}, {"num_beams": 2}])
def test_each_prompt_has_its_own_constraint_or_none(model, constrain, options):
    processor = ConstraintLogitsProcessor([constrain("a[0-9]"), None, constrain("long[0-9]{4}")])
    output, generations = generate(model, processor, PROMPT.repeat(3, 1), num_return_sequences=2, **options)
    assert [g and g.result()[:-1].rstrip("0123456789") for g in generations] == ["a", "a", None, None, "long", "long"]
    assert written(output[5]) == generations[5].result()


def test_an_unconstrained_row_is_untouched(constrain):
    scores = ConstraintLogitsProcessor([None, constrain("a")])(PROMPT.repeat(2, 1), torch.ones(2, VOCAB.size))
    assert scores.isfinite().sum(1).tolist() == [VOCAB.size, 1]


@pytest.mark.parametrize("do_sample", [False, True])
def test_a_row_with_every_token_banned_fails_alone(model, constrain, do_sample):
    processor = ConstraintLogitsProcessor([constrain("azz"), constrain("cde")])
    output, (failed, healthy) = generate(
        model, processor, PROMPT.repeat(2, 1), suppress_tokens=[ord("z")], do_sample=do_sample
    )
    assert (written(output[0]), healthy.result()) == ("a", "cde")
    with pytest.raises(vb.GenerationError, match="banned"):
        failed.result()


def test_a_failed_beam_loses(model, constrain):
    processor = ConstraintLogitsProcessor(constrain("az|cdefgh"))
    _, [generation] = generate(model, processor, suppress_tokens=[ord("z")], num_beams=2)
    assert generation.result() == "cdefgh"


def test_eos_is_restored_over_a_minimum_length(model, constrain):
    processor = ConstraintLogitsProcessor(constrain("c"))
    output, [generation] = generate(model, processor, min_new_tokens=9, do_sample=True, eos_token_id=[EOS, OTHER_EOS])
    assert (output.shape[1], generation.result()) == (5, "c")


def test_an_eos_that_generate_ignores_does_not_run_on(model, constrain):
    processor = ConstraintLogitsProcessor(constrain("c"))
    output, _ = generate(model, processor, sequence_bias=[[[OTHER_EOS], 50.0]])
    assert output[0, -1] == EOS
    assert output.shape[1] < 10


def test_generates_own_stop_tokens_cannot_cut_the_text(model, constrain):
    processor = ConstraintLogitsProcessor(constrain("[c\n]{3}"))
    _, [generation] = generate(model, processor, eos_token_id=10, sequence_bias=[[[10], 50.0]])
    assert generation.result() == "ccc"


def test_running_out_of_tokens_is_an_error(model, constrain):
    _, [generation] = generate(model, ConstraintLogitsProcessor(constrain("c{9}")), max_new_tokens=3)
    assert generation.text == "ccc"
    assert "incomplete" in str(generation.error)


def test_the_text_is_parsed_only_when_its_result_is_asked_for(model):
    parsed = []
    processor = ConstraintLogitsProcessor(vb.Constraint(vb.Grammar("regex", "c", parse=parsed.append), VOCAB))
    _, [generation] = generate(model, processor)
    generation.result()
    assert parsed == ["c"]


def test_raw_logits_stay_raw(model, constrain):
    processor = ConstraintLogitsProcessor(constrain("c"))
    output, _ = generate(model, processor, output_logits=True, return_dict_in_generate=True)
    assert output.logits[0].isfinite().all()


def test_a_users_own_loop(constrain):
    processor = ConstraintLogitsProcessor(constrain("ac"))

    def allowed(*ids):
        return processor(torch.tensor([ids]), torch.zeros(1, VOCAB.size))[0].isfinite().nonzero()[:, 0].tolist()

    assert allowed(1, 2, 3) == [ord("a")]
    assert allowed(1, 2, 3, token(b"bx")) == [EOS, OTHER_EOS]
    assert allowed(1, 2, 3, ord("a")) == [ord("c")]
    assert allowed(1, 2, 3, 4, 5, 6, 7) == [ord("a")]


def test_misuse_is_refused(model, constrain):
    with pytest.raises(vb.UsageError, match="2 constraints for 3 prompts"):
        generate(model, ConstraintLogitsProcessor([constrain("a"), None]), PROMPT.repeat(3, 1))
    processor = ConstraintLogitsProcessor(constrain("a"))
    output, _ = generate(model, processor)
    with pytest.raises(vb.UsageError, match="prompts included"):
        processor.generations(output[:, 3:])


def test_an_assistant_with_another_tokenizer_is_refused():
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2)
    other = transformers.AutoTokenizer.from_pretrained(model_folder("gpt2"))
    model, assistant = (
        transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=len(each), n_embd=8, n_layer=1, n_head=1))
        for each in (tokenizer, other)
    )
    processor = ConstraintLogitsProcessor(vb.Constraint(vb.Grammar.regex("[a-z]{9}"), tokenizer))
    prompt = tokenizer("Hello there", return_tensors="pt").input_ids
    with pytest.raises(vb.UsageError, match="tokenizer"):
        generate(model, processor, prompt, assistant_model=assistant, tokenizer=tokenizer, assistant_tokenizer=other)
