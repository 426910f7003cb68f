from types import SimpleNamespace

import pytest
from examples import run_examples
from matrix import PROMPT, Matrix, bias_row
from rwkv.utils import PIPELINE, PIPELINE_ARGS
from rwkv_model import tiny_rwkv

import vocabridge as vb
from vocabridge.conformance.engine import MAX_TOKENS, Outcome
from vocabridge.engines.rwkv import generate

GREEDY = PIPELINE_ARGS(temperature=0, alpha_frequency=0, alpha_presence=0)


class Rwkv:
    def __init__(self, folder):
        self.vocab = vb.load_vocabulary(folder)
        self.model = tiny_rwkv(folder, self.vocab.size)
        self.pipeline = PIPELINE(SimpleNamespace(forward=self.forward), str(folder / "tokenizer.json"))

    def forward(self, tokens, state):
        logits, state = self.model.forward(tokens, state)
        return logits + self.bias, state

    def run(self, requests, bias):
        self.bias = bias_row(bias, self.vocab.size)
        return list(map(self.run_one, requests))

    def run_one(self, request):
        ids = []
        options = {"args": GREEDY, "start_after": request.start_after, "on_token": lambda g: ids.append(g.last_token)}
        return Outcome(ids, generate(self.pipeline, request.constraint, PROMPT, MAX_TOKENS, **options).result)


@pytest.mark.slow
class TestMatrix(Matrix):
    @pytest.fixture(scope="class")
    @classmethod
    def engine(cls, folder):
        return Rwkv(folder)


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    return PIPELINE(tiny_rwkv(tmp_path_factory.mktemp("model"), 65536), "rwkv_vocab_v20230424")


def test_stop_tokens_cannot_cut_the_text_and_the_settings_stay(pipeline):
    args = PIPELINE_ARGS(token_stop=pipeline.encode("7"))
    assert generate(pipeline, vb.Grammar.regex("[猫7]"), "Go", args=args).result() == "猫"
    assert (args.token_stop, "sample_logits" in vars(pipeline)) == (pipeline.encode("7"), False)


def test_the_example(pipeline):
    run_examples("docs/engines/rwkv.md", pipeline=pipeline)
