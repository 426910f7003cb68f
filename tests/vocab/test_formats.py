"""SentencePiece, tekken, tiktoken, RWKV and vocab.json, each against its own library."""

import base64
import importlib
import json
import shutil

import pytest
import sentencepiece
import tiktoken
import tokenizers
from models import SMOLLM2, model_folder
from tokenizer_files import (
    assert_round_trips,
    essence,
    gguf_file,
    llama_models_package,
    mistral_file,
    rank_file,
    rwkv_package,
    save_configs,
)
from walks import BACKENDS

import vocabridge as vb

TEKKEN = {
    "config": {"default_vocab_size": 5, "default_num_special_tokens": 3, "pattern": ".", "version": "v3"},
    "vocab": [{"rank": i, "token_bytes": base64.b64encode(bytes([0x80 + i])).decode()} for i in range(3)],
}
SMALL_FILES = {
    "tekken.json": json.dumps(TEKKEN, indent=1),
    "ranks.tiktoken": "gA== 0\ngQ== 1\nIGE= 2\n",
    "rwkv_vocab.txt": "1 'a' 1\n2 b'\\x80' 1\n3 \"'\u2028\" 4\n4 '\\r\\n' 2\n",
}


def write(path, text, **options):
    path.write_text(text, **{"encoding": "utf-8", **options})
    return path


def shown(token):
    return token.decode(errors="replace")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["gpt2", SMOLLM2, "EleutherAI/pythia-70m", "google-t5/t5-small", "FacebookAI/xlm-roberta-base"]
)
def test_models_by_name_agree_with_their_decoder(name):
    tokenizer = tokenizers.Tokenizer.from_file(str(model_folder(name) / "tokenizer.json"))
    vocab = vb.load_vocabulary(name)
    lead = tokenizer.token_to_id("a")  # decoders trim the start of a text
    decoded = tokenizer.decode_batch([[lead, i] for i in range(len(vocab))], skip_special_tokens=False)
    assert ["a" + shown(token) for token in vocab] == decoded
    if vocab.encoding == "byte-level":
        assert_round_trips(vocab, lambda text: tokenizer.encode(text).ids)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tokenizer.model.v1", "mistral_instruct_tokenizer_241114.model.v7", "t5", "xlm"])
def test_sentencepiece_models_agree_with_their_decoder(name, tmp_path):
    others = {
        "t5": ("google-t5/t5-small", "spiece.model"),
        "xlm": ("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model"),
    }
    path = shutil.copy(
        model_folder(others[name][0]) / others[name][1] if name in others else mistral_file(name), tmp_path
    )
    processor, vocab = sentencepiece.SentencePieceProcessor(path), vb.load_vocabulary(path)
    text_ids = [i for i in range(len(processor)) if not (processor.is_control(i) or processor.is_unknown(i))]
    assert vocab.is_text.nonzero()[0].tolist() == text_ids
    decoded = processor.decode([[processor.piece_to_id("a"), i] for i in text_ids])
    assert ["a" + shown(vocab[i]) for i in text_ids] == decoded
    assert vocab.eos_ids == (processor.eos_id(),)
    assert essence(vb.load_vocabulary(processor)) == essence(vocab)
    if vocab.fallback_ids:
        assert [vocab[i][0] for i in sorted(vocab.fallback_ids)] == list(range(256))
        assert_round_trips(vocab, processor.encode)


def test_a_folder_with_only_a_sentencepiece_model(tmp_path):
    shutil.copy(mistral_file("tokenizer.model.v1"), tmp_path / "tokenizer.model")
    added = {"32000": {"content": "<|end|>", "special": True}}
    save_configs(
        tmp_path,
        tokenizer_config={"eos_token": "<|end|>", "added_tokens_decoder": added, "add_bos_token": False},
        added_tokens={"<think>": 32002},
        config={"vocab_size": 32064},
    )
    vocab = vb.load_vocabulary(tmp_path)
    assert (vocab.tokens[32000:], vocab.size) == ((b"<|end|>", b"", b"<think>"), 32064)
    assert (set(vocab.eos_ids), vocab.is_text[32000:32003].tolist()) == ({2, 32000}, [False, False, True])
    assert vb.encode_prompt(tmp_path, "<think><|end|>") == [32002, 32000]


def test_a_cut_sentencepiece_model_is_refused(tmp_path):
    whole = mistral_file("tokenizer.model.v1").read_bytes()
    for length in range(30, 60):  # some of these fall between two pieces
        (path := tmp_path / f"{length}.model").write_bytes(whole[:length])
        with pytest.raises(vb.VocabularyError, match=rf"{length}\.model.*truncated"):
            vb.load_vocabulary(path)


@pytest.mark.slow
def test_a_folder_whose_model_renumbers_its_pieces_is_refused(tmp_path):
    for name in ("sentencepiece.bpe.model", "config.json"):
        shutil.copy(model_folder("FacebookAI/xlm-roberta-base") / name, tmp_path)
    with pytest.raises(vb.VocabularyError, match="renumbers"):
        vb.load_vocabulary(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tekken_240718.json", "tekken_240911.json"])
def test_tekken_files_agree_with_mistral_common(name):
    from mistral_common.tokens.tokenizers.base import SpecialTokenPolicy
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    tekken, vocab = Tekkenizer.from_file(mistral_file(name)), vb.load_vocabulary(mistral_file(name))
    assert list(vocab) == [tekken.id_to_byte_piece(i, SpecialTokenPolicy.KEEP) for i in range(tekken.n_words)]
    assert (vocab.special_ids, vocab.eos_ids) == (tekken.special_ids, (tekken.eos_id,))
    assert essence(vb.load_vocabulary(tekken)) == essence(vocab)
    assert_round_trips(vocab, lambda text: tekken.encode(text, bos=False, eos=False))
    assert vb.encode_prompt(mistral_file(name), "<s>[INST]猫 hi") == [1, 3, *tekken.encode("猫 hi", False, False)]


def test_tekken_ranks_follow_the_special_tokens(tmp_path):
    vocab = vb.load_vocabulary(write(tmp_path / "tekken.json", SMALL_FILES["tekken.json"]).parent)
    assert (list(vocab), vocab.special_ids) == ([b"<unk>", b"<s>", b"</s>", b"\x80", b"\x81"], {0, 1, 2})
    listed = {**TEKKEN, "special_tokens": [{"rank": 0, "token_str": "</s>"}]}
    vocab = vb.load_vocabulary(write(tmp_path / "tekken.json", json.dumps(listed)))
    assert (vocab.tokens[:2], vocab.eos_ids) == ((b"</s>", b"<SPECIAL_1>"), (0,))


@pytest.mark.slow
@pytest.mark.parametrize("family", ["llama3", "llama4"])
def test_rank_files_agree_with_llama_models(family, monkeypatch):
    monkeypatch.syspath_prepend(llama_models_package())
    tokenizer = importlib.import_module(f"llama_models.{family}.tokenizer").Tokenizer(rank_file(family))
    live = vb.load_vocabulary(tokenizer)
    assert list(live) == [tokenizer.model.decode_single_token_bytes(i) for i in range(tokenizer.n_words)]
    assert (live.eos_ids, live.prompt_rule.prefix) == (tuple(tokenizer.stop_tokens), (tokenizer.bos_id,))
    assert vb.load_vocabulary(tokenizer.model).tokens == live.tokens
    assert_round_trips(live, tokenizer.model.encode)

    with pytest.raises(vb.VocabularyError, match="pass eos_ids"):
        vb.load_vocabulary(rank_file(family))
    vocab = vb.load_vocabulary(rank_file(family), eos_ids=tokenizer.stop_tokens, size=tokenizer.n_words)
    assert vocab.tokens[: tokenizer.bos_id] == live.tokens[: tokenizer.bos_id]
    assert (vocab.is_text == live.is_text).all()
    if family == "llama3":
        assert vocab.tokens[:128000] == vb.load_vocabulary(gguf_file("llama-bpe")).tokens[:128000]


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_eos_that_a_rank_file_omits_ends_a_match(tmp_path, backend):
    vocab = vb.load_vocabulary(write(tmp_path / "ranks", SMALL_FILES["ranks.tiktoken"]), eos_ids=5)
    matcher = vb.Constraint(vb.Grammar.choice([" a"]), vocab, backend).matcher()
    assert [matcher.validate(ids) for ids in ([5], [2, 4], [2, 5])] == [0, 1, 2]


def test_an_encoding_with_gaps():
    special = {"<|fim_prefix|>": 3, "<|endoftext|>": 4}
    vocab = vb.load_vocabulary(tiktoken.Encoding("t", pat_str=".", mergeable_ranks={b"a": 0}, special_tokens=special))
    assert (vocab.is_text.tolist(), vocab.eos_ids, vocab[3]) == ([True] + [False] * 4, (4,), b"<|fim_prefix|>")


@pytest.mark.slow
def test_rwkv_agrees_with_its_own_tokenizer(monkeypatch):
    monkeypatch.syspath_prepend(rwkv_package())
    path = rwkv_package() / "rwkv" / "rwkv_vocab_v20230424.txt"
    tokenizer, vocab = importlib.import_module("rwkv.rwkv_tokenizer").TRIE_TOKENIZER(path), vb.load_vocabulary(path)
    assert list(vocab) == [b"", *(tokenizer.decodeBytes([i]) for i in range(1, 65530))]
    assert (vocab.eos_ids, essence(vocab)) == ((0,), essence(vb.load_vocabulary(tokenizer)))
    assert_round_trips(vocab, tokenizer.encode)


def test_rwkv_lines_are_not_run(tmp_path):
    marker = tmp_path / "ran"
    path = write(tmp_path / "vocab.txt", f"1 'a' 1\n2 'b' + str(open({str(marker)!r}, 'w'))[:0] + '' 1\n")
    with pytest.raises(vb.VocabularyError, match="line 2"):
        vb.load_vocabulary(path)
    assert not marker.exists()


@pytest.mark.parametrize("name", ["gpt2", SMOLLM2])
def test_vocab_json_and_merges_give_the_same_vocabulary(name, tmp_path):
    shutil.copytree(
        model_folder(name), tmp_path / "m", ignore=shutil.ignore_patterns("tokenizer.json", "*.safetensors")
    )
    assert essence(vb.load_vocabulary(tmp_path / "m")) == essence(vb.load_vocabulary(model_folder(name)))


def test_vocab_json_markers_and_unknown_schemes(tmp_path):
    save_configs(tmp_path, vocab={"</s>": 0, "<mask>": 1, "Ġ": 2, "<>": 3})
    with pytest.raises(vb.VocabularyError, match=r"vocab\.json.*merges\.txt"):
        vb.load_vocabulary(tmp_path)
    write(tmp_path / "merges.txt", "#version: 0.2\n< >\n")
    assert vb.load_vocabulary(tmp_path, eos_ids=0).special_ids == {0, 1}


@pytest.mark.parametrize("name", SMALL_FILES)
def test_a_byte_order_mark_and_crlf_change_nothing(tmp_path, name):
    clean = vb.load_vocabulary(write(tmp_path / name, SMALL_FILES[name]), eos_ids=0)
    marked = write(tmp_path / f"windows-{name}", SMALL_FILES[name], encoding="utf-8-sig", newline="\r\n")
    assert vb.load_vocabulary(marked, eos_ids=0) == clean
    assert b"\x80" in clean.tokens


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gA== 0\ngQ=", "line 2"),
        ("gA== 1\ngQ== 1", "repeats ID 1"),
        ("gA== 0\ngQ== 99999999999\n", "out of range"),
        ("1 'a' 1\n2 'b", "line 2"),
        ("1 'a' 1\n2 'abcdefghijkl' 1", "line 2"),
        (SMALL_FILES["tekken.json"][:-9], "not valid JSON"),
        (json.dumps({**TEKKEN, "vocab": []}), "declares 5 tokens"),
        (json.dumps({**TEKKEN, "vocab": [1, 2]}), "not a valid tekken"),
    ],
)
def test_damaged_files_are_named(tmp_path, text, cause):
    with pytest.raises(vb.VocabularyError, match=f"damaged-file.*{cause}"):
        vb.load_vocabulary(write(tmp_path / "damaged-file", text), eos_ids=0)
