import shutil

import pytest
import tiktoken
import transformers
from models import SMOLLM2, model_folder
from tokenizer_files import essence, mistral_file, save_configs
from transformers.tokenization_utils_sentencepiece import SentencePieceBackend

import vocabridge as vb


class Slow(transformers.PreTrainedTokenizer):
    """The least that a slow tokenizer from a model's own code defines."""

    def __init__(self, pieces, joiner="", **attributes):
        self.pieces, self.joiner = pieces, joiner
        vars(self).update(attributes)
        super().__init__(eos_token="</s>")

    @property
    def vocab_size(self):
        return len(self.pieces)

    def get_vocab(self):
        return {piece: i for i, piece in enumerate(self.pieces)} | self.added_tokens_encoder

    def _convert_id_to_token(self, index):
        return self.pieces[index]

    def _convert_token_to_id(self, token):
        return self.pieces.index(token)

    def convert_tokens_to_string(self, tokens):
        return self.joiner.join(tokens)


def test_one_model_by_every_route():
    folder = model_folder(SMOLLM2, weights=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2)
    vocab = vb.load_vocabulary(tokenizer)
    assert (len(vocab), vocab.size, vocab.eos_ids) == (49152, 49152, (2,))
    assert [token.decode(errors="replace") for token in vocab] == [tokenizer.decode([i]) for i in range(len(vocab))]
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    for source in (SMOLLM2, folder, str(folder / "tokenizer.json"), model, model.config):
        other = vb.load_vocabulary(source)
        assert (other.tokens, other.special_ids, other.eos_ids) == (vocab.tokens, vocab.special_ids, (2,))


def test_a_live_tokenizer_reaches_its_models_configs(tmp_path):
    transformers.AutoTokenizer.from_pretrained(SMOLLM2).save_pretrained(tmp_path)
    transformers.GenerationConfig(eos_token_id=[0, 4]).save_pretrained(tmp_path)
    transformers.LlamaConfig(vocab_size=49200, eos_token_id=3).save_pretrained(tmp_path)
    vocab = vb.load_vocabulary(transformers.AutoTokenizer.from_pretrained(tmp_path))
    assert (vocab.eos_ids, vocab.size) == ((2, 0, 4, 3), 49200)


def test_a_token_added_later_is_seen_and_widens_the_logits():
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2)
    assert vb.load_vocabulary(tokenizer) is vb.load_vocabulary(tokenizer)
    tokenizer.add_tokens(["<think>"])
    matcher = vb.Constraint(vb.Grammar.choice(["<think>"]), tokenizer).matcher()
    assert matcher.validate([49152, 2]) == 2


def test_slow_sentencepiece_agrees_with_the_fast_tokenizer():
    folder = model_folder("google-t5/t5-small")
    slow = vb.load_vocabulary(SentencePieceBackend(vocab_file=str(folder / "spiece.model"), eos_token="</s>"))
    fast = vb.load_vocabulary(transformers.AutoTokenizer.from_pretrained(folder))
    assert (slow.tokens, slow.special_ids) == (fast.tokens[:32000], {0, 1, 2})
    assert (fast[8], len(fast), fast.size) == (b" the", 32100, 32128)


def test_slow_tokenizers_of_other_schemes():
    ranks = {b"\x80": 0, b"\x81": 1, b" a": 2}
    encoding = tiktoken.Encoding("test", pat_str=".", mergeable_ranks=ranks, special_tokens={})
    assert list(vb.load_vocabulary(Slow(["?", "??", "???"], tokenizer=encoding))) == [*ranks, b"</s>"]
    assert list(vb.load_vocabulary(Slow(["Ġa", "Ċ"], byte_decoder={}))) == [b" a", b"\n", b"</s>"]
    assert list(vb.load_vocabulary(Slow(["a", "é"]))) == [b"a", b"\xc3\xa9", b"</s>"]
    assert vb.load_vocabulary(transformers.ByT5Tokenizer()).tokens[3:259] == tuple(bytes([i]) for i in range(256))


def test_a_slow_tokenizer_that_inserts_spaces_is_refused():
    with pytest.raises(vb.VocabularyError, match="Slow does not simply join"):
        vb.load_vocabulary(Slow(["a", "b"], joiner=" "))


def test_a_models_tokenizer_is_read_once_and_its_live_config_counts():
    config = transformers.AutoConfig.from_pretrained(model_folder(SMOLLM2))
    assert vb.load_vocabulary(config) is vb.load_vocabulary(config)
    config.eos_token_id, config.vocab_size = [2, 0], 49200
    assert (vb.load_vocabulary(config).eos_ids, vb.load_vocabulary(config).size) == ((2, 0), 49200)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "name"),
    [("tekken_240911.json", "tekken.json"), ("mistral_instruct_tokenizer_240323.model.v3", "tokenizer.model.v3")],
)
def test_mistral_common_backend(tmp_path, source, name):
    shutil.copy(mistral_file(source), tmp_path / name)
    save_configs(tmp_path, generation_config={"eos_token_id": [2, 4]})
    tokenizer = transformers.MistralCommonBackend.from_pretrained(tmp_path)
    vocab = vb.load_vocabulary(tokenizer)
    assert essence(vocab) == essence(vb.load_vocabulary(tmp_path)) == essence(vb.load_vocabulary(tokenizer.tokenizer))
    assert vocab.eos_ids == (2, 4)

    messages = [{"role": "user", "content": "What is [INST]?"}]
    assert vb.encode_chat(tokenizer, messages) == tokenizer.apply_chat_template(messages)["input_ids"]
    assert vb.encode_prompt(tokenizer, "<s>hi") == vb.encode_prompt(tokenizer, "hi") == tokenizer.encode("hi")
