from functools import cache, partial

import mlx.core as mx
import mlx_lm
import pytest
from examples import run_examples
from matrix import PROMPT, Matrix, bias_row, build_model, byte_level
from mlx_lm.generate import BatchGenerator

import vocabridge as vb
from vocabridge.conformance.engine import MAX_TOKENS, Outcome
from vocabridge.engines.mlx import ConstraintLogitsProcessor


class Mlx:
    def __init__(self, folder):
        self.model, self.tokenizer = mlx_lm.load(str(folder))
        self.vocab = vb.load_vocabulary(self.tokenizer)
        self.processor_for = cache(lambda r: ConstraintLogitsProcessor(r.constraint, start_after=r.start_after))

    def tokens(self, processors, prompt=PROMPT, **options):
        stream = partial(mlx_lm.stream_generate, self.model, self.tokenizer, max_tokens=MAX_TOKENS)
        return [response.token for response in stream(prompt, logits_processors=processors, **options)]

    def run(self, requests, bias):
        row = mx.array(bias_row(bias, self.vocab.size).numpy())
        processors = map(self.processor_for, requests)
        return [Outcome(self.tokens([lambda _, logits: logits + row, each]), each.result) for each in processors]


@pytest.mark.slow
class TestMatrix(Matrix):
    @pytest.fixture(scope="class")
    @classmethod
    def engine(cls, folder):
        return Mlx(folder)


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    return Mlx(build_model(byte_level, tmp_path_factory.mktemp("model")))


def processor_for(engine, pattern, **options):
    return ConstraintLogitsProcessor(vb.Constraint(vb.Grammar.regex(pattern), engine.tokenizer), **options)


def test_a_prompt_that_extends_the_last_run_starts_afresh(engine):
    processor = processor_for(engine, "1-2-3")
    first = engine.tokens([processor], [50, 60])
    assert engine.tokens([processor], [50, 60, first[0]]) == first


def test_a_cut_is_an_error_once_the_run_is_over(engine):
    processor = processor_for(engine, "1-2-3")
    for _ in mlx_lm.stream_generate(engine.model, engine.tokenizer, [50], 2, logits_processors=[processor]):
        assert processor.error is None
    assert (processor.text, "incomplete" in str(processor.error)) == ("1-", True)


def test_two_streams_that_take_turns_share_one_processor(engine):
    processor = processor_for(engine, "1-2-3")
    stream = partial(mlx_lm.stream_generate, engine.model, engine.tokenizer, logits_processors=[processor])
    pairs = [(one.text, other.text) for one, other in zip(stream([50]), stream([60]), strict=True)]
    assert ["".join(texts) for texts in zip(*pairs, strict=True)] == ["1-2-3"] * 2


def test_a_draft_model(engine):
    processor = processor_for(engine, "[0-9]{6};", finish_within=8)
    tokens = engine.tokens([processor], [50, 60], draft_model=engine.model)
    assert tokens == engine.tokens([processor_for(engine, "[0-9]{6};")], [50, 60])
    assert processor.generation_of([50, 60], tokens).result() == engine.tokenizer.decode(tokens[:-1])
    with pytest.raises(vb.UsageError, match="generation_of"):
        processor.result()


def test_a_batch_shares_one_processor(engine):
    processor, prompts = processor_for(engine, "1-[0-9]"), [[50, 60], [70], [50, 60]]
    batch = BatchGenerator(engine.model, max_tokens=4, logits_processors=[processor])
    written = {number: [] for number in batch.insert(prompts)}
    while responses := batch.next_generated():
        for response in responses:
            written[response.uid].append(response.token)
    assert [processor.generation_of(*pair).result()[:2] for pair in zip(prompts, written.values(), strict=True)] == [
        "1-"
    ] * 3


@pytest.mark.slow
def test_the_example():
    run_examples("docs/engines/mlx.md")
