"""The adapter matrix's models: a tiny random Llama on a real tokenizer of each family, with every trap built in."""

import importlib.resources
import json
import shutil
from itertools import takewhile

import pytest
import torch
import transformers
from models import SMOLLM2, model_folder
from walks import BACKENDS

from vocabridge.conformance.engine import EngineConformance

PROMPT = "Answer:"


def byte_level(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_folder(SMOLLM2))
    tokenizer.add_tokens([" elephant"])  # the same bytes as "Ġelephant"
    return tokenizer


def sentencepiece(folder):
    """Mistral 7B's tokenizer, whose byte tokens duplicate its letters."""
    shutil.copy(importlib.resources.files("mistral_common") / "data/tokenizer.model.v1", folder / "tokenizer.model")
    return transformers.LlamaTokenizer.from_pretrained(folder)


class Matrix(EngineConformance):
    """Each engine's tests add the `engine` fixture."""

    @pytest.fixture(params=BACKENDS)
    def backend(self, request):
        return request.param

    @pytest.fixture(scope="class", params=[byte_level, sentencepiece])
    @classmethod
    def folder(cls, request, tmp_path_factory):
        return build_model(request.param, tmp_path_factory.mktemp(request.param.__name__))


def build_model(family, folder):
    tokenizer = family(folder)
    tokenizer.add_special_tokens({"pad_token": "[PAD]", "additional_special_tokens": ["<|eot_id|>"]})
    tokenizer.save_pretrained(folder)
    (folder / "added_tokens.json").write_text(json.dumps(tokenizer.get_added_vocab()))  # for llama.cpp's converter
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer) // 64 * 64 + 128,
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=1,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=[tokenizer.eos_token_id, tokenizer.convert_tokens_to_ids("<|eot_id|>")],
        pad_token_id=tokenizer.pad_token_id,
    )
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    return folder


def before_eos(ids, vocab):
    return list(takewhile(lambda token_id: token_id not in vocab.eos_ids, ids))


def bias_row(bias, width):
    row = torch.zeros(width)
    row[list(bias)] = torch.tensor(list(bias.values()), dtype=row.dtype)
    return row
