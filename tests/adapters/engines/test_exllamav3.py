import asyncio
from unittest import mock

import pytest
import torch
from examples import run_examples
from exllama_cpu import import_v3, no_cuda, run_jobs, v3_arguments, v3_tokenizer
from exllama_driver import Driver, check_a_budget_that_depends_on_the_prompt, check_a_cut_off_job_and_one_with_a_budget
from matrix import Matrix
from models import SMOLLM2, model_folder
from tool_examples import QUESTION, TOOLS

import vocabridge as vb

exllamav3 = import_v3()

from vocabridge.engines.exllamav3 import ConstraintFilter  # noqa: E402


@pytest.fixture(scope="module", autouse=True)
def on_cpu():
    with no_cuda():
        yield


class V3(Driver):
    def __init__(self, folder):
        super().__init__(v3_tokenizer(folder), ConstraintFilter)
        self.generator = exllamav3.Generator(**v3_arguments(self.tokenizer, self.score))

    def job(self, filters, **options):
        return exllamav3.Job(sampler=exllamav3.ArgmaxSampler(), **self.job_options(filters, **options))

    def text(self, filters, **options):
        return self.complete(filters, **options)["full_completion"]


@pytest.mark.slow
class TestMatrix(Matrix):
    @pytest.fixture(scope="class")
    @classmethod
    def engine(cls, folder):
        return V3(folder)


@pytest.fixture(scope="module")
def engine():
    return V3(model_folder(SMOLLM2))


def test_a_job_ends_with_its_text_even_under_a_minimum_length(engine):
    event = engine.complete([engine.filter("1-2")], min_new_tokens=9, stop_conditions=list(engine.vocab.eos_ids))
    assert (event["full_completion"], event["eos_reason"]) == ("1-2", "end_filter")


def test_a_job_can_go_on_freely_afterwards(engine):
    engine.prefer("!")
    constrained = engine.filter("1-2", eos_after_completed=False)
    assert (engine.text([constrained], max_new_tokens=5), constrained.result()) == ("1-2!!", "1-2")


def test_a_trigger_token_arms_the_filter_each_time(engine):
    engine.prefer("!")
    constrained = engine.filter("1-2", trigger_token=engine.id("!"), eos_after_completed=False)
    assert (engine.text([constrained], max_new_tokens=8), constrained.result()) == ("!1-2!1-2", "1-2")


def test_banned_strings_roll_the_filter_back(engine):
    engine.prefer("1", "2", "-")
    constrained = engine.filter("[12]-[12]-[12]")
    assert engine.text([constrained], banned_strings=["1-1"]) == constrained.result()
    assert not constrained.text.startswith("1-1")


def test_a_ban_on_the_only_text_fails_the_job_even_if_it_may_go_on(engine):
    engine.prefer()
    constrained = engine.filter("1-2-3", eos_after_completed=False)
    assert engine.complete([constrained], banned_strings=["1-2"])["eos_reason"] == "end_filter"
    assert "rejected" in str(constrained.error)


def test_what_healing_writes_counts_as_output(engine):
    engine.prefer(" there")
    fits, does_not = engine.filter("re-2"), engine.filter("1-2")
    assert engine.text([fits], prompt="On the", token_healing=True) == fits.result() == "re-2"
    engine.complete([does_not], prompt="On the", token_healing=True)
    assert "token_healing" in str(does_not.error)


def test_a_jobs_stop_tokens_cannot_cut_the_text(engine):
    engine.prefer("\n", "7")
    assert engine.text([engine.filter("[7\n]{2}")], stop_conditions=[engine.id("\n")]) == "77"


def test_a_prompt_that_closed_its_thinking(engine):
    written = engine.text([engine.filter("1-2", start_after="</think>")], prompt="<think></think>\n\n")
    assert written.lstrip() == "1-2"


def test_only_verified_drafts_reach_the_filter(engine):
    engine.prefer()
    generator = exllamav3.Generator(**v3_arguments(engine.tokenizer, engine.score), ngram_match_min=1)
    constrained = engine.filter("1-2-4-1-2-3")
    generator.iterate_ngram_gen = lambda results: torch.tensor([[engine.id("-"), engine.id("2")]])
    with mock.patch("exllamav3_ext.BC_SAM"):  # the kernel that would have found the drafts
        [(_, event)] = run_jobs(generator, [engine.job([constrained])])
    assert event["full_completion"] == constrained.result() == "1-2-4-1-2-3"
    assert event["accepted_draft_tokens"] and event["rejected_draft_tokens"]


def test_stacked_filters_all_apply(engine):
    assert engine.text([engine.filter("[17][27]"), engine.filter("[73][74]")]) == "77"


def test_a_filter_shared_by_running_jobs_fails_them_and_no_others(engine):
    shared, own = engine.filter("1-2"), engine.filter("3-4")
    events = run_jobs(engine.generator, [engine.job([each]) for each in (shared, shared, own)])
    assert [event["new_tokens"] for _, event in events] == [1, 1, 3]
    assert ("another job" in str(shared.error), own.result()) == (True, "3-4")
    assert engine.text([shared]) == "1-2"


def test_the_async_generator_outlives_a_failure(engine):
    async def complete(generator, constrained, **options):
        options = engine.job_options([constrained], sampler=exllamav3.ArgmaxSampler(), **options)
        async for _ in exllamav3.AsyncJob(generator, **options):
            pass
        return None if constrained.error else constrained.result()

    async def main():
        generator = exllamav3.AsyncGenerator(**v3_arguments(engine.tokenizer, engine.score))
        failing = complete(generator, engine.filter("1-2-3"), banned_strings=["1-2"])
        results = await asyncio.gather(failing, complete(generator, engine.filter("1-2")))
        results.append(await complete(generator, engine.filter("3-4")))
        await generator.close()
        return results

    assert asyncio.run(main()) == [None, "1-2", "3-4"]


def test_a_generator_is_a_source_of_its_vocabulary(engine):
    assert vb.load_vocabulary(engine.generator) == engine.vocab


def test_the_example(engine):
    names = {"generator": engine.generator, "tokenizer": engine.tokenizer, "sampler": exllamav3.ArgmaxSampler()}
    run_examples("docs/engines/exllamav3.md", **names)


def test_our_drafts_save_passes(engine):
    engine.prefer()
    generator = exllamav3.Generator(**v3_arguments(engine.tokenizer, engine.score), ngram_match_min=2)
    constrained = engine.filter("1-2-4-8-3-9")
    with mock.patch("exllamav3_ext.BC_SAM"):  # the kernel that finds its own drafts
        [(_, event)] = run_jobs(generator, [engine.job([constrained])])
    assert (event["full_completion"], event["accepted_draft_tokens"] >= 8) == ("1-2-4-8-3-9", True)


def test_a_job_that_is_cut_off_has_an_error_unless_it_has_a_budget(engine):
    check_a_cut_off_job_and_one_with_a_budget(engine)


def test_a_budget_that_the_prompt_rules_out_ends_that_job_alone(engine):
    check_a_budget_that_depends_on_the_prompt(engine)


def test_the_servers_glue(engine):
    engine.prefer()
    names = {"generator": engine.generator, "tokenizer": engine.tokenizer, "sampler": exllamav3.ArgmaxSampler()}
    names = run_examples("docs/tools.md", slice(1, 2), **names)
    request = {"messages": QUESTION, "tools": TOOLS, "tool_choice": "weather", "max_tokens": 50}
    [choice] = names["chat_completion"](request, "hermes")["choices"]
    assert choice["message"]["tool_calls"][0]["function"]["name"] == "weather"
