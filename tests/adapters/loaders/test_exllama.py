import shutil

import pytest
from exllama_cpu import v2_tokenizer, v3_tokenizer
from models import SMOLLM2, model_folder
from tokenizer_files import assert_round_trips, essence, llama_config, save_configs

import vocabridge as vb

pytestmark = pytest.mark.parametrize("tokenizer_of", [v2_tokenizer, v3_tokenizer])


@pytest.fixture
def folder(tmp_path):
    shutil.copy(model_folder(SMOLLM2) / "tokenizer.json", tmp_path)
    return tmp_path


def test_a_tokenizer_and_its_config_give_the_models_vocabulary(tokenizer_of):
    tokenizer = tokenizer_of(model_folder(SMOLLM2))
    vocab = vb.load_vocabulary(tokenizer)
    assert essence(vocab) == essence(vb.load_vocabulary(tokenizer.config)) == essence(vb.load_vocabulary(SMOLLM2))
    text_ids, pieces = vocab.is_text.nonzero()[0], tokenizer.get_id_to_piece_list()
    assert [vocab[i].decode(errors="replace") for i in text_ids] == [pieces[i] for i in text_ids]
    assert_round_trips(vocab, lambda text: tokenizer.encode(text)[0].tolist())
    assert vb.load_vocabulary(tokenizer) is vocab


def test_every_eos_is_found_though_the_engine_keeps_one(tokenizer_of, folder):
    tokenizer = tokenizer_of(save_configs(folder, config=llama_config(vocab_size=49200, eos_token_id=[4, 0, 2])))
    vocab = vb.load_vocabulary(tokenizer)
    assert (tokenizer.eos_token_id, vocab.eos_ids, vocab.size) == (4, (4, 0, 2), 49200)
    tokenizer.eos_token_id = 5
    assert vb.load_vocabulary(tokenizer).eos_ids == (4, 0, 2, 5)


def test_the_engines_invented_eos_is_not_taken(tokenizer_of, folder):
    tokenizer = tokenizer_of(save_configs(folder, config=llama_config(vocab_size=49152)))
    with pytest.raises(vb.VocabularyError, match="no EOS"):
        vb.load_vocabulary(tokenizer)


def test_tokens_that_only_the_configs_list(tokenizer_of, folder):
    added = {"49153": {"content": "<|stop|>", "special": True}}
    save_configs(
        folder,
        config=llama_config(vocab_size=49160, eos_token_id=49153),
        tokenizer_config={"added_tokens_decoder": added},
        added_tokens={"<think>": 49152},
    )
    tokenizer = tokenizer_of(folder)
    vocab = vb.load_vocabulary(tokenizer)
    assert (vocab.tokens[49152:], vocab.is_text[49152:49154].tolist()) == ((b"<think>", b"<|stop|>"), [True, False])
    text = "<think>hi<|stop|>"
    assert vb.encode_prompt(tokenizer, text) == tokenizer.encode(text, encode_special_tokens=True)[0].tolist()
