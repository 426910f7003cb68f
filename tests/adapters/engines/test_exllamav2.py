import asyncio

import pytest
import torch
from examples import run_examples
from exllama_cpu import import_v2, run_jobs, v2_arguments, v2_tokenizer
from exllama_driver import Driver, check_a_budget_that_depends_on_the_prompt, check_a_cut_off_job_and_one_with_a_budget
from matrix import PROMPT, Matrix
from models import SMOLLM2, model_folder

import vocabridge as vb

import_v2()

from exllamav2 import generator as generators  # noqa: E402
from exllamav2.generator.filters import ExLlamaV2Filter  # noqa: E402

from vocabridge.engines.exllamav2 import ConstraintFilter  # noqa: E402
from vocabridge.formatron import FormatterBuilder  # noqa: E402

GREEDY = generators.ExLlamaV2Sampler.Settings.greedy()


class V2(Driver):
    def __init__(self, folder):
        super().__init__(v2_tokenizer(folder), ConstraintFilter)
        self.generator = self.build(generators.ExLlamaV2DynamicGenerator, max_batch_size=8)

    def build(self, kind, **options):
        return kind(**v2_arguments(self.tokenizer, self.score), **options)

    def job(self, filters, **options):
        return generators.ExLlamaV2DynamicJob(gen_settings=GREEDY, **self.job_options(filters, **options))

    def stream(self, filters, prompt=PROMPT, settings=GREEDY, **options):
        generator = self.build(generators.ExLlamaV2StreamingGenerator)
        generator.begin_stream_ex(self.tokenizer.encode(prompt), settings, filters=filters, **options)
        text = ""
        for _ in range(20):
            text += (event := generator.stream_ex())["chunk"]
            if event["eos"]:
                return text
        pytest.fail(f"never stopped: {text!r}")

    def simple(self, filters, prompt=PROMPT, **options):
        generator = self.build(generators.ExLlamaV2BaseGenerator)
        text = generator.generate_simple(prompt, GREEDY, 20, filters=filters, completion_only=True, **options)
        assert generator.sequence_ids.shape[1] < 15
        return text

    def dynamic(self, filters, **options):
        event = self.complete(filters, **options)
        assert event["eos_reason"] == "stop_token"
        return event["full_completion"]


class OnlyThese(ExLlamaV2Filter):
    """Somebody else's filter, on the list path unless it is told otherwise."""

    def __init__(self, ids, masks=False, background=False):
        super().__init__(None, None)
        self.ids = sorted(ids)
        self.can_mask_logits, self.use_background_worker = lambda: masks, lambda: background
        self.begin = self.feed = lambda _: None
        self.prepare_logit_mask = lambda: True

    def next(self):
        return self.ids, []

    def mask_logits(self, logits):
        return torch.full_like(logits, -torch.inf).index_copy(0, torch.tensor(self.ids), logits[self.ids])


@pytest.mark.slow
class TestMatrix(Matrix):
    @pytest.fixture(scope="class")
    @classmethod
    def engine(cls, folder):
        return V2(folder)


@pytest.fixture(scope="module")
def engine():
    return V2(model_folder(SMOLLM2))


@pytest.fixture(params=["dynamic", "stream", "simple"])
def generate(engine, request):
    engine.prefer()
    return getattr(engine, request.param)


@pytest.mark.parametrize("pattern", ["1-2", "1-2+"])
def test_every_generator_stops_by_itself_run_after_run(engine, generate, pattern):
    engine.prefer("<|im_end|>")
    constrained = engine.filter(pattern)
    assert [(generate([constrained]), constrained.result()) for _ in range(2)] == [("1-2", "1-2")] * 2


@pytest.mark.parametrize("masks", [False, True])
@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize("order", [list, reversed])
def test_stacked_filters_all_apply(engine, generate, masks, background, order):
    other = OnlyThese([engine.id("7"), *engine.vocab.eos_ids], masks, background)
    constrained = engine.filter("[0-9]{3}")
    assert generate(list(order([constrained, other]))) == constrained.result() == "777"


@pytest.mark.parametrize("order", [list, reversed])
def test_stacked_filters_that_disagree_fail_one_job(engine, generate, order):
    constrained = engine.filter("7x")
    assert generate(list(order([constrained, OnlyThese([engine.id("7")])]))) == "7"
    assert "banned" in str(constrained.error)


@pytest.mark.parametrize("name", ["stream", "simple"])
def test_healing_cannot_write_past_the_grammar(engine, name):
    engine.prefer(" there")
    constrained = engine.filter("1-2")
    assert getattr(engine, name)([constrained], prompt="On the", token_healing=True) == constrained.result() == "1-2"


def test_what_a_dynamic_job_heals_counts_as_output(engine):
    engine.prefer(" there")
    fits, does_not = engine.filter("re-2"), engine.filter("1-2")
    assert engine.dynamic([fits], prompt="On the", token_healing=True) == fits.result() == "re-2"
    engine.dynamic([does_not], prompt="On the", token_healing=True)
    assert "token_healing" in str(does_not.error)


def test_filter_prefer_eos_ends_at_the_first_match(engine, generate):
    engine.prefer("7")
    assert generate([engine.filter("7{2,4}")], filter_prefer_eos=True) == "77"
    assert generate([engine.filter("7{2,4}")]) == "7777"


def test_streaming_refuses_banned_strings(engine):
    with pytest.raises(vb.UsageError, match="banned_strings"):
        engine.stream([engine.filter("a")], banned_strings=["b"])


def test_a_prompt_that_closed_its_thinking(engine, generate):
    assert generate([engine.filter("1-2", start_after="</think>")], prompt="<think></think>\n\n") == "1-2"


def test_a_jobs_stop_tokens_and_minimum_length_do_not_break_the_text(engine):
    engine.prefer("\n", "7")
    assert engine.dynamic([engine.filter("[7\n]{2}")], stop_conditions=[engine.id("\n")], min_new_tokens=9) == "77"


def test_drafts_and_sampling_threads(engine):
    engine.prefer()
    generator = engine.build(generators.ExLlamaV2DynamicGenerator, max_batch_size=6, use_ngram_draft=True)
    filters = [engine.filter(f"({n}-){{3}}") for n in range(6)]
    events = run_jobs(generator, [engine.job([each], prompt="1-1-1-2-2-2-") for each in filters])
    assert [event["full_completion"] for _, event in events] == [f"{n}-" * 3 for n in range(6)]
    assert any(event["accepted_draft_tokens"] for _, event in events)


def test_a_filter_shared_by_running_jobs_fails_them_and_no_others(engine):
    for _ in range(50):  # the jobs begin on racing threads
        shared, own = engine.filter("1-2"), engine.filter("3-4")
        run_jobs(engine.generator, [engine.job([each]) for each in (shared, shared, own)])
        assert ("another job" in str(shared.error), own.result()) == (True, "3-4")
    assert engine.dynamic([shared]) == "1-2"


def test_the_async_generator_outlives_a_failure(engine):
    async def complete(generator, filters):
        job = generators.ExLlamaV2DynamicJobAsync(generator, gen_settings=GREEDY, **engine.job_options(filters))
        return "".join([event.get("text", "") async for event in job])

    async def main():
        generator = engine.build(generators.ExLlamaV2DynamicGeneratorAsync, max_batch_size=2)
        failing = [engine.filter("7x"), OnlyThese([engine.id("7")])]
        texts = await asyncio.gather(complete(generator, failing), complete(generator, [engine.filter("1-2")]))
        texts.append(await complete(generator, [engine.filter("3-4")]))
        await generator.close()
        return texts

    assert asyncio.run(main()) == ["7", "1-2", "3-4"]


def test_a_clone_is_independent(engine):
    original = engine.filter("1(2|3)")
    original.begin("")
    original.feed(torch.tensor([[engine.id("1")]]))
    clone = original.clone()
    clone.feed(torch.tensor([[engine.id("2")]]))
    assert (clone.result(), original.text, original.get_next()[0]) == ("12", "1", {engine.id("2"), engine.id("3")})


def test_captures_are_read_from_the_filter(engine):
    engine.prefer("dog")
    f = FormatterBuilder()
    f.append_str(f"{f.choose('cat', 'dog', capture_name='pet')}!")
    constrained = ConstraintFilter(vb.Constraint(vb.Grammar.formatron(f), engine.tokenizer), engine.tokenizer)
    assert (engine.dynamic([constrained]), constrained.result()) == ("dog!", {"pet": "dog"})


def test_a_generator_is_a_source_of_its_vocabulary(engine):
    assert vb.load_vocabulary(engine.generator) == engine.vocab


def test_the_example(engine):
    run_examples("docs/engines/exllamav2.md", generator=engine.generator, tokenizer=engine.tokenizer)


def test_our_drafts_save_passes(engine):
    engine.prefer()
    generator = engine.build(generators.ExLlamaV2DynamicGenerator, use_ngram_draft=True)
    [(_, event)] = run_jobs(generator, [engine.job([engine.filter("1-2-4-8-3-9")], prompt="Count for me:")])
    assert (event["full_completion"], event["accepted_draft_tokens"] >= 8) == ("1-2-4-8-3-9", True)


def test_a_job_that_is_cut_off_has_an_error_unless_it_has_a_budget(engine):
    check_a_cut_off_job_and_one_with_a_budget(engine)


def test_a_budget_that_the_prompt_rules_out_ends_that_job_alone(engine):
    check_a_budget_that_depends_on_the_prompt(engine)


@pytest.mark.parametrize("top_tokens", [0, 5])
def test_a_stream_stops_though_its_settings_ban_eos(engine, top_tokens):
    settings = generators.ExLlamaV2Sampler.Settings.greedy()
    settings.disallow_tokens(engine.tokenizer, list(engine.vocab.eos_ids))
    constrained = engine.filter("1-2")
    assert (
        engine.stream([constrained], settings=settings, return_top_tokens=top_tokens) == constrained.result() == "1-2"
    )
