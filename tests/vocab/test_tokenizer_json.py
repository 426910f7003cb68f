import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, pre_tokenizers

import vocabridge as vb
from vocabridge.vocab.model_files import HubFiles


def tokenizer_of(pieces, decoder=None, **options):
    ids = pieces if isinstance(pieces, dict) else {piece: i for i, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(ids, [], **options))
    tokenizer.decoder = decoder
    return tokenizer


def tokens_of(tokenizer):
    return list(vb.load_vocabulary(tokenizer, eos_ids=0))[1:]


def save(folder, encoding="utf-8", **configs):
    tokenizer = tokenizer_of(["<pad>", "<s>", "</s>", "<|end|>", "<|eot|>", "!", "<unk>"])
    (folder / "tokenizer.json").write_text(tokenizer.to_str(pretty=True), encoding, newline="\r\n")
    for name, content in configs.items():
        (folder / f"{name}.json").write_text(json.dumps(content, indent=1), encoding, newline="\r\n")
    return folder


LLAMA_DECODER = decoders.Sequence(
    [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
)


@pytest.mark.parametrize(("decoder", "byte_fallback"), [(LLAMA_DECODER, False), (decoders.Metaspace(), True)])
def test_sentencepiece_with_byte_fallback(decoder, byte_fallback):
    pieces = ["</s>", "<0x41>", "A", "▁A", "<0x0A>", "<0xF0>", "<0xZZ>"]
    vocab = vb.load_vocabulary(tokenizer_of(pieces, decoder, byte_fallback=byte_fallback), eos_ids=0)
    assert list(vocab)[1:] == [b"A", b"A", b" A", b"\n", b"\xf0", b"<0xZZ>"]
    assert (vocab.ids_for(b"A"), vocab.text_id(b"A")) == ((1, 2), 2)


def test_one_marked_piece_in_a_hundred():
    assert tokens_of(tokenizer_of([*map(str, range(99)), "▁a"], decoders.Metaspace()))[-1] == b" a"


def test_plain_pieces_are_their_own_text():
    assert tokens_of(tokenizer_of(["</s>", "a", "é", "<0x41>", "Ġ"])) == [b"a", "é".encode(), b"<0x41>", b"\xc4\xa0"]


def test_without_a_decoder_the_pre_tokenizer_declares_the_scheme():
    tokenizer = tokenizer_of(["</s>", "Ġa"])
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Digits(), pre_tokenizers.ByteLevel()])
    assert tokens_of(tokenizer) == [b" a"]


def test_byte_level_pieces_and_added_tokens():
    tokenizer = tokenizer_of(["</s>", "ĠâĢ", "Ċ", "Àa"], decoders.ByteLevel())
    tokenizer.add_tokens(["é b", "<think>"])
    tokenizer.add_special_tokens(["<pad>"])
    assert tokens_of(tokenizer) == [b" \xe2\x80", b"\n", b"\xc0a", "é b".encode(), b"<think>", b"<pad>"]
    assert vb.load_vocabulary(tokenizer, eos_ids=0).special_ids == {0, 6}


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("aĠĊÀÃ©Ā猫 \uffff\0", min_size=1, max_size=4), min_size=1, unique=True))
def test_byte_level_agrees_with_the_librarys_decoder(pieces):
    tokenizer = tokenizer_of(["</s>", *pieces], decoders.ByteLevel())
    decoded = [tokenizer.decode([i + 1]) for i in range(len(pieces))]
    assert [token.decode(errors="replace") for token in tokens_of(tokenizer)] == decoded


def test_gaps_and_two_spellings():
    tokenizer = tokenizer_of({"</s>": 0, "a": 1, "b": 1, "c": 5})
    assert tokens_of(tokenizer) == [tokenizer.decode([1]).encode(), b"", b"", b"", b"c"]


def test_the_models_unknown_token_is_special():
    unigram = Tokenizer(models.Unigram([("</s>", 0), ("<unk>", 0), ("a", -1)], unk_id=1))
    for tokenizer in (unigram, tokenizer_of(["</s>", "<unk>", "a"], unk_token="<unk>")):
        assert vb.load_vocabulary(tokenizer, eos_ids=0).special_ids == {0, 1}


@pytest.mark.parametrize(
    ("tokenizer", "cause"),
    [
        (tokenizer_of(["</s>", "Ġhi", "Ċ"], decoders.Metaspace()), "conflict"),
        (tokenizer_of(["</s>", "▁hi"], decoders.ByteLevel()), "conflict"),
        (tokenizer_of(["</s>", "a"], decoders.CTC()), "CTC"),
        (tokenizer_of(["</s>", "a"], decoders.Replace(Regex("a+"), "b")), "Regex"),
        (Tokenizer(models.WordPiece({"a": 0, "##b": 1})), "WordPiece"),
    ],
)
def test_unknown_and_conflicting_schemes_are_refused(tokenizer, cause):
    with pytest.raises(vb.VocabularyError, match=cause):
        tokens_of(tokenizer)


def test_a_tokenizer_is_read_once_until_it_changes():
    tokenizer = tokenizer_of(["</s>", "a"])
    vocab = vb.load_vocabulary(tokenizer, eos_ids=0)
    assert vb.load_vocabulary(tokenizer, eos_ids=[0]) is vocab
    tokenizer.add_tokens([AddedToken("new")])
    assert tokens_of(tokenizer) == [b"a", b"new"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("name", ["", "tokenizer.json"])
def test_configs_give_eos_control_tokens_and_width(tmp_path, name, encoding):
    folder = save(
        tmp_path,
        encoding,
        tokenizer_config={"eos_token": {"content": "<|end|>"}, "unk_token": "<unk>", "pad_token": None},
        generation_config={"eos_token_id": [4, 3], "pad_token_id": 0},
        config={"bos_token_id": 1, "pad_token_id": 5, "text_config": {"eos_token_id": 2, "vocab_size": 64}},
    )
    vocab = vb.load_vocabulary(folder / name)
    assert (vocab.eos_ids, vocab.size) == ((3, 4, 2), 64)
    assert vocab.eos_origins == ("tokenizer_config.json", "generation_config.json", "config.json")
    assert vocab.is_text.nonzero()[0].tolist() == [5]
    assert vb.load_vocabulary(folder, eos_ids=2, size=32).eos_ids == (2,)


def test_an_edited_folder_is_read_again(tmp_path):
    assert vb.load_vocabulary(save(tmp_path, config={"eos_token_id": 2})).eos_ids == (2,)
    assert vb.load_vocabulary(save(tmp_path, config={"eos_token_id": [2, 3]})).eos_ids == (2, 3)


@pytest.mark.parametrize(
    ("configs", "cause"),
    [
        ({}, "no EOS.*pass eos_ids"),
        ({"config": {"eos_token_id": 99}}, "99.*config.json"),
        ({"config": []}, "object"),
        ({"config": {"eos_token_id": True}}, "eos_token_id in config.json"),
        ({"config": {"text_config": "llama"}}, "text_config in config.json"),
        ({"config": {"vocab_size": "32000"}}, "vocab_size in config.json"),
        ({"tokenizer_config": {"eos_token": {"id": 2}}}, "eos_token in tokenizer_config.json"),
        ({"tokenizer_config": {"added_tokens_decoder": {"2": "</s>"}}}, "added_tokens_decoder in tokenizer_config"),
        ({"added_tokens": {"<new>": 10**12}}, "out of range"),
    ],
)
def test_bad_configs_are_named(tmp_path, configs, cause):
    with pytest.raises(vb.VocabularyError, match=cause):
        vb.load_vocabulary(save(tmp_path, **configs))


CONFIG_KEYS = """eos_token bos_token pad_token additional_special_tokens extra_special_tokens added_tokens_decoder
add_bos_token add_eos_token chat_template eos_token_id pad_token_id vocab_size text_config 3 ² content""".split()  # noqa: SIM905
JSON_VALUES = st.recursive(
    st.sampled_from([None, True, -1, 2, 1.5, "", "</s>", "<new>", "\ud800"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(CONFIG_KEYS), inner, max_size=2),
    max_leaves=3,
)


@settings(derandomize=True, deadline=None, max_examples=400)
@given(
    st.sampled_from(["config", "tokenizer_config", "special_tokens_map", "added_tokens"]),
    st.dictionaries(st.sampled_from(CONFIG_KEYS), JSON_VALUES, min_size=1, max_size=2),
)
def test_any_config_loads_or_is_named(tmp_path_factory, name, content):
    folder = save(tmp_path_factory.mktemp("model"), **{name: content})
    try:
        assert vb.load_vocabulary(folder, eos_ids=0)[5] == b"!"
    except vb.VocabularyError as error:
        assert f"{name}.json" in str(error)


def test_whispers_timestamps_are_not_text():
    tokenizer = tokenizer_of(["</s>", "a"])
    tokenizer.add_tokens(["<|0.02|>"])
    assert vb.load_vocabulary(tokenizer, eos_ids=0).special_ids == {0}
    tokenizer.add_special_tokens(["<|notimestamps|>"])
    assert vb.load_vocabulary(tokenizer, eos_ids=0).special_ids == {0, 2, 3}


@pytest.mark.parametrize("name", ["generation_config.json", "tokenizer_config.json"])
def test_a_dangling_link_is_named(tmp_path, name):
    folder = tmp_path / "models--some--model" / "snapshots" / ("a" * 40)
    folder.mkdir(parents=True)
    vb.load_vocabulary(save(folder, config={"eos_token_id": 2}))
    (folder / name).symlink_to(tmp_path / "gone")
    with pytest.raises(vb.VocabularyError, match=f"{name} is a link"):
        vb.load_vocabulary(folder)
    with pytest.raises(vb.VocabularyError, match=f"{name} is a link"):
        HubFiles("some/model", folder.name, tmp_path, offline=True, already_loaded=True).config(name)
