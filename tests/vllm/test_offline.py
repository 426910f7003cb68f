from dataclasses import replace
from functools import partial

import pytest
from examples import run_examples
from matrix import PROMPT, Matrix
from models import SMOLLM2
from vllm import SamplingParams
from vllm.sampling_params import StructuredOutputsParams
from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from walks import BYTES

import vocabridge as vb
from vocabridge.conformance.engine import MAX_TOKENS, Outcome
from vocabridge.engines.vllm import ARGUMENT, ConstrainedRequest


def regex(pattern, **options):
    return ConstrainedRequest(vb.Grammar.regex(pattern), **options)


def test_kbnf_compiles_in_the_server_only_if_it_is_named_or_needed():
    plain = vb.Grammar.kbnf('start ::= "a";')
    left_recursive = vb.Grammar.kbnf('start ::= x "a" | "b"; x ::= start "c";')
    requests = [ConstrainedRequest(plain), ConstrainedRequest(plain, "kbnf"), ConstrainedRequest(left_recursive)]
    assert [request.compile(BYTES).backend for request in requests] == ["automaton", "kbnf", "kbnf"]


def scheduler_of(llm):
    return llm.llm_engine.engine_core.engine_core.scheduler


class Vllm:
    def __init__(self, llm):
        self.llm = llm
        self.vocab = vb.load_vocabulary(llm)

    def run(self, requests, bias):
        asked = [ConstrainedRequest(r.constraint.grammar, r.constraint.backend, r.start_after) for r in requests]
        params = [each.sampling_params(temperature=0, max_tokens=MAX_TOKENS, logit_bias=bias) for each in asked]
        completions = [output.outputs[0] for output in self.llm.generate([PROMPT] * len(params), params)]
        return [Outcome(list(c.token_ids), partial(a.result, c)) for a, c in zip(asked, completions, strict=True)]


class TestMatrix(Matrix):
    @pytest.fixture(scope="class")
    @classmethod
    def engine(cls, folder, start_llm):
        return Vllm(start_llm(folder))


class TestSmolLM2:
    """So few blocks and batched tokens that requests are chunked and preempted, with drafts throughout."""

    @pytest.fixture(scope="class")
    @classmethod
    def llm(cls, start_llm):
        drafts = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_min": 1, "prompt_lookup_max": 2}
        return start_llm(
            SMOLLM2,
            speculative_config=drafts,
            max_model_len=96,
            max_num_batched_tokens=32,
            block_size=32,
            num_gpu_blocks_override=5,
            enable_prefix_caching=False,
            disable_log_stats=False,
        )

    def complete(self, llm, request, prompt=PROMPT, **options):
        [output] = llm.generate(prompt, request.sampling_params(**{"temperature": 0, "max_tokens": 12} | options))
        return output.outputs[0]

    def id(self, llm, text):
        return vb.load_vocabulary(llm).text_id(text)

    def test_a_mixed_batch_under_chunking_preemption_and_drafts(self, llm):
        texts = ["1-2-3-1-2-4-", "1-2-4-1-2-3-"]
        requests = [regex(texts[0], backend="kbnf"), regex(texts[1])]
        params = [request.sampling_params(temperature=0) for request in requests]
        params.append(SamplingParams(max_tokens=8, structured_outputs=StructuredOutputsParams(choice=["built in"])))
        params.append(SamplingParams(max_tokens=2, temperature=0))
        outputs = llm.generate(["1-2-3-" * 10] * 3 + ["The capital of France is"], params)
        completions = [output.outputs[0] for output in outputs]
        assert [request.result(each) for request, each in zip(requests, completions, strict=False)] == texts
        assert [each.text for each in completions[2:]] == ["built in", " Paris."]
        counts = {metric.name: getattr(metric, "value", None) for metric in llm.get_metrics()}
        assert counts["vllm:num_preemptions"] > 0
        assert 0 < counts["vllm:spec_decode_num_accepted_tokens"] < counts["vllm:spec_decode_num_draft_tokens"]

    def test_the_example(self, llm):
        run_examples("docs/engines/vllm.md", slice(1), llm=llm)

    def test_several_samples(self, llm):
        request = regex("[0-9]{3}")
        [output] = llm.generate(PROMPT, request.sampling_params(n=3, seed=1, temperature=2))
        results = {request.result(completion) for completion in output.outputs}
        assert len(results) > 1
        assert all(len(result) == 3 and result.isdigit() for result in results)

    def test_stop_tokens_cannot_cut_the_text(self, llm):
        newline, request = self.id(llm, b"\n"), regex("[7\n]")
        completion = self.complete(llm, request, stop_token_ids=[newline], logit_bias={newline: 100})
        assert (request.result(completion), completion.stop_reason) == ("7", newline)

    @pytest.mark.parametrize(("pattern", "text"), [("7", "7"), ("7+", "7777")])
    def test_min_tokens_holds_unless_the_text_must_end(self, llm, pattern, text):
        request = regex(pattern)
        assert request.result(self.complete(llm, request, min_tokens=4, logit_bias={2: 100})) == text

    def test_ignore_eos_does_not_lift_the_constraint(self, llm):
        assert self.complete(llm, regex("7"), ignore_eos=True, max_tokens=4).text == "7"

    def test_a_stop_string_is_a_cut(self, llm):
        request = regex("1-2")
        with pytest.raises(vb.GenerationError, match="stop_reason='-'"):
            request.result(self.complete(llm, request, stop="-"))

    def test_a_prompt_that_closed_its_thinking(self, llm):
        request = regex("1-2", start_after="</think>")
        assert request.result(self.complete(llm, request, "<think></think>\n\n")) == "1-2"

    def test_a_marker_that_ends_the_prompt_may_come_again_in_the_text(self, llm):
        request = regex("(The Answer:)? 4", start_after="Answer:")
        assert request.result(self.complete(llm, request, logit_bias={self.id(llm, b"The"): 100})) == "The Answer: 4"

    def test_a_token_as_the_marker(self, llm):
        request = regex("1-2", start_after=self.id(llm, b"!"))
        assert request.result(self.complete(llm, request, "Go", logit_bias={request.start_after: 100})) == "1-2"

    def test_only_the_scheduler_can_vouch_for_a_text_with_named_tokens(self, llm):
        request = ConstrainedRequest(vb.Grammar.lark('start: <[3]> "7"'))
        completion = self.complete(llm, request)
        assert request.result(completion) == "<repo_name>7"
        with pytest.raises(vb.GenerationError, match="did not apply"):
            request.result(replace(completion, stop_reason=None))

    def test_a_budget(self, llm):
        request = ConstrainedRequest(vb.Grammar.json_schema(list[str]), finish_within=6)
        completion = self.complete(llm, request, logit_bias={self.id(llm, b"a"): 100, self.id(llm, b'["'): 50})
        assert (request.result(completion), request.was_shortened(completion)) == (["aaa"], True)

    def test_tool_calls_and_compositions_come_back_parsed(self, llm):
        calls = ConstrainedRequest(vb.Grammar.tools([{"name": "f"}], "mistral", "f"), finish_within=16)
        assert calls.result(self.complete(llm, calls, max_tokens=16)).tool_calls == [vb.ToolCall("f", {})]
        parts = ConstrainedRequest(
            vb.Grammar.sequence(vb.Grammar.token("<repo_name>"), vb.Grammar.regex("7").named("n"))
        )
        assert parts.result(self.complete(llm, parts)) == {"n": "7"}

    def test_each_turn_of_streaming_input_has_a_text(self, llm):
        engine, params, texts = llm.llm_engine, regex("1-2").sampling_params(), []
        vocab = vb.load_vocabulary(llm)
        for _ in range(2):
            prompt = {"type": "token", "prompt_token_ids": [500, 600]}
            turn = engine.input_processor.process_inputs("session", prompt, params, ("generate",), resumable=True)
            engine.engine_core.add_request(turn)
            outputs = []
            while not any(output.finished for output in outputs):
                outputs += engine.engine_core.get_output().outputs
            texts.append(b"".join(vocab[i] for output in outputs for i in output.new_token_ids))
        engine.engine_core.abort_requests(["session"])
        assert texts == [b"1-2<|im_end|>"] * 2

    def test_bad_requests_fail_alone_with_their_cause(self, llm, caplog):
        both = regex("7").sampling_params()
        both.structured_outputs = StructuredOutputsParams(regex="8")
        params = [regex("(").sampling_params(), SamplingParams(extra_args={ARGUMENT: "{"}), both]
        params.append(SamplingParams(extra_args={ARGUMENT: regex("7").to_json()}, min_tokens=3))
        *failed, healthy = llm.generate([PROMPT] * 4, params)
        assert [output.outputs[0].finish_reason for output in failed] == ["error"] * 3
        assert all(cause in caplog.text for cause in ("invalid regex", "not a request in JSON", "both"))
        assert healthy.outputs[0].text == "7"


class TestOtherSchedulers:
    def test_an_engine_without_the_scheduler_says_so(self, start_llm):
        request = regex(".*")
        [output] = start_llm(SMOLLM2, scheduler_cls=None).generate(
            PROMPT, request.sampling_params(max_tokens=99, temperature=0)
        )
        with pytest.raises(vb.UsageError, match="--scheduler-cls"):
            request.result(output.outputs[0])

    def test_async_scheduling(self, start_llm, monkeypatch):
        from vllm.platforms.cpu import CpuPlatform

        def keep_async(config, update=CpuPlatform.check_and_update_config):
            update(config)
            config.scheduler_config.async_scheduling = True  # vLLM switches it off on a CPU

        monkeypatch.setattr(CpuPlatform, "check_and_update_config", staticmethod(keep_async))
        llm, request = start_llm(SMOLLM2), regex("1-2-3")
        assert isinstance(scheduler_of(llm), AsyncScheduler)
        outputs = llm.generate([PROMPT] * 2, request.sampling_params())
        assert [request.result(output.outputs[0]) for output in outputs] == ["1-2-3"] * 2

    def test_a_budget_is_refused_where_the_parser_names_no_end_of_reasoning(self, start_llm, caplog):
        llm = start_llm(SMOLLM2, reasoning_parser="hunyuan_a13b")
        [output] = llm.generate(PROMPT, regex("7", finish_within=6).sampling_params())
        assert (output.outputs[0].finish_reason, "names no end" in caplog.text) == ("error", True)

    def test_an_engine_without_a_tokenizer_is_refused(self, start_llm):
        with pytest.raises(vb.UsageError, match="a model with a tokenizer"):
            start_llm(SMOLLM2, skip_tokenizer_init=True)

    def test_a_vllm_that_asks_more_of_a_grammar_is_refused(self, start_llm, monkeypatch):
        monkeypatch.setattr("vocabridge.engines.vllm.grammars.Grammar.__abstractmethods__", {"a_new_method"})
        with pytest.raises(vb.UsageError, match=r"install vllm 0\.36"):
            start_llm(SMOLLM2)
