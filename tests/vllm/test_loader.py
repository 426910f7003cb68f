"""vLLM's configs and tokenizers. No engine is started."""

import shutil
import subprocess
import sys
from functools import partial

import pytest
from models import SMOLLM2, model_folder
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from tokenizer_files import (
    assert_round_trips,
    chat_template,
    essence,
    llama_config,
    mistral_file,
    rank_file,
    save_configs,
)

import vocabridge as vb

MESSAGES = [{"role": "user", "content": "Hi, 猫 [INST]"}]


def model_config(folder, **options):
    from vllm.config import ModelConfig

    return ModelConfig(str(folder), dtype="float32", max_model_len=64, **options)


def tokenizer_of(folder, **options):
    from vllm.tokenizers import get_tokenizer

    return get_tokenizer(str(folder), **options)


def test_a_config_and_a_tokenizer_give_the_models_vocabulary():
    config, tokenizer = model_config(SMOLLM2), tokenizer_of(SMOLLM2)
    vocab = vb.load_vocabulary(config)
    assert essence(vocab) == essence(vb.load_vocabulary(tokenizer)) == essence(vb.load_vocabulary(SMOLLM2))
    assert vb.load_vocabulary(config) is vocab
    assert vb.encode_chat(tokenizer, MESSAGES) == vb.encode_chat(config, MESSAGES) == vb.encode_chat(SMOLLM2, MESSAGES)


def test_the_model_gives_eos_and_width_when_its_tokenizer_is_elsewhere(tmp_path):
    save_configs(tmp_path, config=llama_config(vocab_size=49280), generation_config={"eos_token_id": [0, 4]})
    vocab = vb.load_vocabulary(model_config(tmp_path, tokenizer=str(model_folder(SMOLLM2))))
    assert (vocab.eos_ids, vocab.size) == ((2, 0, 4), 49280)


def test_an_engine_without_a_tokenizer_is_named():
    with pytest.raises(vb.VocabularyError, match="skip_tokenizer_init"):
        vb.load_vocabulary(model_config(model_folder(SMOLLM2), skip_tokenizer_init=True))


@pytest.mark.parametrize("name", ["google-gemma-2-2b-it", "Qwen-Qwen2.5-7B-Instruct"])
def test_bos_comes_once(tmp_path, name):
    shutil.copy(model_folder(SMOLLM2) / "tokenizer.json", tmp_path)
    config = {"bos_token": "<|endoftext|>", "add_bos_token": True, "chat_template": chat_template(name)}
    save_configs(tmp_path, tokenizer_config={**config, "tokenizer_class": "PreTrainedTokenizerFast"})
    ids = vb.encode_chat(tokenizer_of(tmp_path), MESSAGES)
    assert (ids[0], ids.count(0), ids) == (0, 1, vb.encode_chat(tmp_path, MESSAGES))


@pytest.mark.parametrize(
    ("source", "name"),
    [("tekken_240911.json", "tekken.json"), ("mistral_instruct_tokenizer_240323.model.v3", "tokenizer.model.v3")],
)
def test_the_mistral_tokenizer(tmp_path, source, name):
    shutil.copy(mistral_file(source), tmp_path / name)
    tokenizer = tokenizer_of(tmp_path, tokenizer_mode="mistral")
    vocab = vb.load_vocabulary(tokenizer)
    assert (type(tokenizer).__name__, essence(vocab)) == ("MistralTokenizer", essence(vb.load_vocabulary(tmp_path)))
    assert_round_trips(vocab, partial(tokenizer.encode, add_special_tokens=False))
    assert vb.encode_chat(tokenizer, MESSAGES) == tokenizer.apply_chat_template(MESSAGES)
    assert vb.encode_prompt(tokenizer, "<s>hi") == vb.encode_prompt(tokenizer, "hi") == tokenizer.encode("hi")


def test_vllms_own_tokenizer_classes(tmp_path):
    from vllm.tokenizers.ergo import ErgoTokenizer
    from vllm.tokenizers.kimi_audio import KimiAudioTokenizer

    proto = ModelProto.FromString(mistral_file("tokenizer.model.v1").read_bytes())
    for number in (0, 1, 2, 3, 4, 100):  # Ergo insists on these
        proto.pieces.add(piece=f"<ctrl{number}>", type=ModelProto.SentencePiece.CONTROL)
    (model := tmp_path / "ergo.model").write_bytes(proto.SerializeToString())
    shutil.copy(rank_file("llama4"), tmp_path / "tiktoken.model")
    for tokenizer in (ErgoTokenizer(str(model)), KimiAudioTokenizer.from_pretrained(tmp_path)):
        vocab = vb.load_vocabulary(tokenizer)
        assert tokenizer.eos_token_id in vocab.eos_ids
        assert vb.encode_prompt(tokenizer, "Hi, 猫") == tokenizer.encode("Hi, 猫", add_special_tokens=True)
        assert_round_trips(vocab, partial(tokenizer.encode, add_special_tokens=False))


def test_fastokens():
    """As `VLLM_USE_FASTOKENS=1` does, in a process of its own, since it patches transformers for good."""
    program = f"""
import fastokens, vocabridge as vb
fastokens.patch_transformers()
from vllm.tokenizers import get_tokenizer
tokenizer = get_tokenizer({SMOLLM2!r})
assert "fastokens" in type(tokenizer.backend_tokenizer).__module__
assert vb.load_vocabulary(tokenizer).tokens == vb.load_vocabulary({SMOLLM2!r}).tokens
assert vb.encode_prompt(tokenizer, "Hi 猫") == tokenizer.encode("Hi 猫")
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
