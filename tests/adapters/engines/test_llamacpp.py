import re
from functools import cache
from itertools import islice

import pytest
from examples import run_examples
from gguf_models import convert
from llama_cpp import Llama, LogitsProcessorList
from llama_cpp.llama_speculative import LlamaPromptLookupDecoding
from matrix import PROMPT, Matrix, before_eos, bias_row

import vocabridge as vb
from vocabridge.conformance.engine import MAX_TOKENS, Outcome
from vocabridge.engines.llamacpp import ConstraintLogitsProcessor, generate

pytestmark = pytest.mark.slow

QUESTION = [{"role": "user", "content": "In which year did World War II end?"}]


def load(path, **options):
    return Llama(path, n_threads=1, n_threads_batch=1, verbose=False, **options)


class LlamaCpp:
    def __init__(self, path):
        self.llm = load(path)
        self.vocab = vb.load_vocabulary(self.llm)
        self.processor_for = cache(lambda r: ConstraintLogitsProcessor(r.constraint, start_after=r.start_after))

    def run(self, requests, bias):
        row = bias_row(bias, self.vocab.size).numpy()
        outcomes = []
        for processor in map(self.processor_for, requests):
            processors = [lambda _, scores: scores + row, processor]
            tokens = self.llm.generate(vb.encode_prompt(self.llm, PROMPT), temp=0, logits_processor=processors)
            outcomes.append(Outcome(before_eos(islice(tokens, MAX_TOKENS), self.vocab), processor.result))
        return outcomes


class TestMatrix(Matrix):
    @pytest.fixture(scope="class")
    @classmethod
    def engine(cls, folder):
        return LlamaCpp(convert(folder, folder / "model.gguf"))


@pytest.fixture(scope="module")
def llm(smollm2_gguf):
    return load(smollm2_gguf)


def constrain(llm, pattern):
    return vb.Constraint(vb.Grammar.regex(pattern), llm)


def chat(llm, processor, messages=QUESTION, **options):
    response = llm.create_chat_completion(messages, logits_processor=processor, temperature=0, **options)
    return response["choices"][0]["message"]["content"]


def test_chat_with_a_processor_alone_or_in_a_list(llm):
    processor = ConstraintLogitsProcessor(constrain(llm, "[0-9]{1,4}"))
    assert chat(llm, processor) == chat(llm, LogitsProcessorList([processor])) == processor.result() == "1945"


def test_a_prompt_that_extends_the_last_run_starts_afresh(llm):
    processor = ConstraintLogitsProcessor(constrain(llm, "1-2-3"))
    cut = llm("Count:", logits_processor=processor, max_tokens=2)["choices"][0]["text"]
    chunks = llm("Count:" + cut, logits_processor=processor, stream=True)
    assert (cut, "".join(chunk["choices"][0]["text"] for chunk in chunks)) == ("1-", "1-2-3")


def test_logit_bias_does_not_drop_the_constraint(llm):
    constraint = constrain(llm, "[0-9]{3}")
    bias = {constraint.vocab.text_id(b"x"): 100, constraint.vocab.text_id(b"7"): 50}
    assert chat(llm, ConstraintLogitsProcessor(constraint), logit_bias=bias) == "777"
    assert generate(llm, constraint, QUESTION, logit_bias=bias).result() == "777"


def test_long_tokens_stay_in_the_text(llm):
    vocab = vb.load_vocabulary(llm)
    long = next(token for token in vocab if len(token) > 32).decode()
    constraint, bias = constrain(llm, re.escape(long)), {vocab.text_id(long.encode()): 100}
    processor = ConstraintLogitsProcessor(constraint)
    chat(llm, processor, logit_bias=bias)
    assert generate(llm, constraint, "Draw a line:", logit_bias=bias).text == processor.text == long


def test_unverified_drafts_are_not_taken_for_output(smollm2_gguf):
    llm = load(smollm2_gguf, draft_model=LlamaPromptLookupDecoding(num_pred_tokens=4), logits_all=True, n_ctx=128)
    processor = ConstraintLogitsProcessor(constrain(llm, "1-2-4-1-2-3"))
    assert llm("1-2-3-4-1-2-3-4 ", logits_processor=processor)["choices"][0]["text"] == "1-2-4-1-2-3"
    assert processor.result() == generate(llm, processor.constraint, "1-2-3-4-1-2-3-4 ").result() == "1-2-4-1-2-3"


def test_a_ban_on_every_fitting_token_fails_visibly(llm):
    constraint = constrain(llm, "12")
    bias = {constraint.vocab.text_id(b"2"): float("-inf")}
    processor = ConstraintLogitsProcessor(constraint)
    assert chat(llm, processor, logit_bias=bias) == "1"
    assert "banned" in str(processor.error)
    assert "banned" in str(generate(llm, constraint, "Go", logit_bias=bias).error)


def test_generate_keeps_the_last_token_and_reports_a_cut(llm):
    assert generate(llm, constrain(llm, "1234"), [1, 2], max_tokens=4).result() == "1234"
    assert "incomplete" in str(generate(llm, constrain(llm, "1234"), [1, 2], max_tokens=3).error)


@pytest.mark.parametrize("options", [{"prompt": []}, {"max_tokens": 0}, {"logit_bias": {99999: 1}}])
def test_generate_refuses_bad_arguments(llm, options):
    with pytest.raises(vb.UsageError):
        generate(llm, constrain(llm, "1"), **{"prompt": "Go"} | options)


def test_the_examples(llm):
    run_examples("docs/engines/llamacpp.md", llm=llm)


@pytest.mark.parametrize("sampling", [{"temp": 0}, {"temp": 0.7, "repeat_penalty": 1.2}])
def test_drafts_change_nothing_but_the_passes(smollm2_gguf, sampling):
    llm = load(smollm2_gguf, seed=1)  # a new one, whose drafts have not been timed and found slow
    grammar = vb.Grammar.regex(r'\{"year": [0-9]{4}, "the_name_of_the_war": "World War I{1,2}"\}')
    lengths = []

    def record(ids, scores):
        lengths.append(len(ids))
        return scores

    plain = generate(llm, grammar, QUESTION, draft=False, **sampling)
    drafted = generate(llm, grammar, QUESTION, logits_processor=[record], **sampling)
    assert (drafted.text, drafted.tokens) == (plain.text, plain.tokens)
    assert drafted.passes < plain.passes / 2
    assert lengths == list(range(lengths[0], lengths[0] + drafted.tokens - 1))
    assert generate(llm, int, QUESTION, temp=0).result() == 1945


def test_each_way_finishes_within_its_budget(llm):
    story = [{"role": "user", "content": "Tell a long story."}]
    constraint = constrain(llm, "Once .*The end")
    generation = generate(llm, constraint, story, finish_within=8, temp=0)
    processor = ConstraintLogitsProcessor(constraint, finish_within=8)
    chat(llm, processor, story, max_tokens=8)
    assert generation.result() == processor.result()
    assert generation.was_shortened and processor.was_shortened


def test_the_processor_knows_of_a_cut_and_of_the_last_token(llm):
    processor = ConstraintLogitsProcessor(constrain(llm, "1-2-3"))
    for _ in llm("Count:", logits_processor=processor, max_tokens=4, stream=True):
        assert processor.error is None or processor.text == "1-2-"
    assert (processor.text, "incomplete" in str(processor.error)) == ("1-2-", True)
    llm("Count:", logits_processor=processor, max_tokens=5)
    assert (processor.result(), processor.error) == ("1-2-3", None)


def test_a_text_that_could_go_on_keeps_its_last_token(llm):
    processor = ConstraintLogitsProcessor(constrain(llm, "[0-9]{1,9}"))
    [choice] = llm("Pi is 3.", logits_processor=processor, max_tokens=3, temperature=0)["choices"]
    assert (processor.result(), len(choice["text"])) == (choice["text"], 3)


def test_a_stop_string_is_no_part_of_the_result(llm):
    processor = ConstraintLogitsProcessor(constrain(llm, "12(,3)?"))
    bias = {processor.constraint.vocab.text_id(b","): 100}
    assert chat(llm, processor, stop=",", logit_bias=bias) == processor.result() == "12"


def test_a_budget_that_the_prompt_rules_out_is_an_error(llm):
    processor = ConstraintLogitsProcessor(constrain(llm, "12"), start_after="The answer:", finish_within=3)
    assert llm("The answer:", logits_processor=processor)["choices"][0]["text"] == processor.result() == "12"
    assert llm("Think.", logits_processor=processor)["choices"][0]["text"] == processor.text == ""
    assert "too few" in str(processor.error)
