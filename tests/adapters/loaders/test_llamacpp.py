"""Live models. tests/vocab/test_gguf.py compares each real vocabulary with its file."""

import gc
import weakref

import pytest
from tokenizer_files import gguf_file, llama

import vocabridge as vb


def test_a_model_and_its_tokenizer_are_read_once_and_not_kept_alive():
    model = llama(gguf_file("llama-spm"))
    assert vb.load_vocabulary(model) is vb.load_vocabulary(model.tokenizer())
    inner = weakref.ref(model._model)
    del model
    gc.collect()
    assert inner() is None


def test_overridden_metadata_counts():
    overrides = {"tokenizer.ggml.eot_token_id": 5, "tokenizer.ggml.add_bos_token": False}
    vocab = vb.load_vocabulary(llama(gguf_file("llama-spm"), kv_overrides=overrides))
    assert (vocab.eos_ids, vocab.prompt_rule.prefix) == ((2, 5), ())


def test_a_closed_model_is_refused():
    model = llama(gguf_file("llama-spm"))
    vb.load_vocabulary(model)
    model.close()
    with pytest.raises(vb.VocabularyError, match="closed"):
        vb.encode_prompt(model, "hi")
