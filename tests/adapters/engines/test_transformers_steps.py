"""Our loop must give each architecture the logits that transformers' own gives it, whatever the drafts are."""

import pytest
import torch
import transformers

import vocabridge as vb
from vocabridge.conformance.backend import EOS, VOCAB
from vocabridge.engines.generation import Generation
from vocabridge.engines.pacing import Pacing
from vocabridge.engines.transformers import ConstraintLogitsProcessor, generate

CONSTRAINT = vb.Constraint(vb.Grammar.regex("[c-z]{3}-hello-[c-z]{4}-world-[c-z]{6}-again-[c-z]{6}"), VOCAB)
PROMPT = [*b"Say: "]
SIZES = {"vocab_size": VOCAB.size, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 3}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 2, "initializer_range": 0.3}
SIZES |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": EOS}
LONG_ROPE = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 8, "long_factor": [4.0] * 8}
LONG_PHI = {"original_max_position_embeddings": 24, "max_position_embeddings": 96, "rope_parameters": LONG_ROPE}

DRAFTED = {
    "llama": {},
    "mistral": {"sliding_window": 4},
    "phi3": LONG_PHI | {"sliding_window": 6},  # its RoPE changes in mid-text, and it starts a new cache
    "roberta": {"is_decoder": True},  # its own count of positions starts at the padding's ID
}
UNDRAFTED = {
    "falcon_h1": {"mamba_d_ssm": 32, "mamba_n_heads": 2, "mamba_d_state": 8},  # recurrent state beside attention
    "recurrent_gemma": {"lru_width": 32},  # state in the model's modules
    "hrm_text": {"head_dim": 16},  # the prompt's tokens see each other
    "xlnet": {"d_head": 16, "d_inner": 32},  # a context of -1 tokens
}


@pytest.fixture(autouse=True)
def drafts_end_wrongly(monkeypatch):
    draft = Generation.draft
    monkeypatch.setattr(Generation, "draft", lambda self, limit: [*draft(self, limit), *b"!?"][:limit])
    monkeypatch.setattr(Pacing, "pays", lambda *_: True)


def recording(rows):
    def record(ids, scores):
        rows.append(scores.clone())
        return scores

    return record


@pytest.mark.parametrize(("kind", "options"), (DRAFTED | UNDRAFTED).items())
def test_each_position_gets_the_logits_of_plain_generation(kind, options):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(kind, **SIZES, **options))
    expected, found = [], []
    processors = [recording(expected), ConstraintLogitsProcessor(CONSTRAINT)]
    model.eval().generate(torch.tensor([PROMPT]), logits_processor=processors, max_new_tokens=60)
    generation = generate(model, VOCAB, CONSTRAINT, PROMPT, max_tokens=60, logits_processor=[recording(found)])
    count = generation.tokens - 1  # a forced EOS needs no logits
    assert generation.error is None
    torch.testing.assert_close(torch.cat(found[:count]), torch.cat(expected[:count]), atol=1e-3, rtol=1e-3)
    assert (generation.passes < count) == (kind in DRAFTED)
