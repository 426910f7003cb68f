import ctypes
import io

import gguf
import llama_cpp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import SMOLLM2, model_folder
from tokenizer_files import assert_round_trips, essence, gguf_file, llama, llama3_folder

import vocabridge as vb
from vocabridge.vocab import endings
from vocabridge.vocab.formats.gguf import read_stream
from vocabridge.vocab.formats.gguf_header import read_metadata

REAL = """aquila baichuan command-r deepseek-coder deepseek-llm falcon gemma-4 gpt-2 gpt-neox llama-bpe llama-spm mpt
nomic-bert-moe phi-3 qwen2 qwen35 refact starcoder""".split()  # noqa: SIM905
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)


def write(path, pieces, kinds=None, model="llama", order=gguf.GGUFEndian.LITTLE, weights=False, **values):
    writer = gguf.GGUFWriter(path, "llama", endianess=order)
    writer.add_tokenizer_model(model)
    writer.add_token_list(pieces)
    writer.add_token_merges(["a b"])
    if kinds:
        writer.add_token_types(kinds)
    for key, value in values.items():
        add = {bool: writer.add_bool, int: writer.add_uint32, str: writer.add_string}[type(value)]
        add(f"tokenizer.ggml.{key}", value)
    if weights:
        writer.add_tensor("output.weight", np.zeros(1 << 18, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_spm(path, extra, kind=NORMAL, **options):
    kinds = [UNKNOWN, CONTROL, CONTROL, *[BYTE] * 256, *[kind] * len(extra)]
    return write(path, ["<unk>", "<s>", "<stop>", *BYTES, *extra], kinds, **options)


def assert_agrees_with_llama_cpp(path):
    model, vocab = llama(path), vb.load_vocabulary(path)
    handle, buffer = model._model.vocab, ctypes.create_string_buffer(1024)
    lengths = (llama_cpp.llama_token_to_piece(handle, i, buffer, 1024, 0, True) for i in range(model.n_vocab()))
    pieces = [buffer[:length] for length in lengths]
    differing = [i for i, (ours, theirs) in enumerate(zip(vocab, pieces, strict=True)) if ours != theirs]
    assert all(b"[UNK_BYTE_0x" in pieces[i] and not vocab.is_text[i] for i in differing)  # its failure to decode
    assert set(vocab.eos_ids) == {i for i in range(len(vocab)) if llama_cpp.llama_vocab_is_eog(handle, i)}
    assert [*vocab.prompt_rule.prefix, *vocab.prompt_rule.suffix] == model.tokenize(b"", add_bos=True)
    live = vb.load_vocabulary(model)
    assert (essence(live), live.encoding, live.eos_ids[0]) == (essence(vocab), vocab.encoding, vocab.eos_ids[0])
    return model, vocab


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL)
def test_real_vocabularies_agree_with_llama_cpp(name):
    model, vocab = assert_agrees_with_llama_cpp(gguf_file(name))
    if name != "nomic-bert-moe":  # which normalises whitespace
        assert_round_trips(vocab, lambda text: model.tokenize(text.encode(), add_bos=False))
    assert not [i for i, token in enumerate(vocab) if token.startswith(b"[PAD") and vocab.is_text[i]]


@pytest.mark.slow
def test_wordpiece_is_refused_from_the_file_and_from_llama_cpp():
    for source in (gguf_file("bert-bge"), llama(gguf_file("bert-bge"))):
        with pytest.raises(vb.VocabularyError, match="WordPiece"):
            vb.load_vocabulary(source)


@pytest.mark.slow
def test_the_header_agrees_with_the_gguf_package():
    fields = gguf.GGUFReader(gguf_file("llama-spm")).fields
    with gguf_file("llama-spm").open("rb") as file:
        ours = read_metadata(file, arrays=fields)
    ours["tokenizer.ggml.tokens"] = [token.decode() for token in ours["tokenizer.ggml.tokens"]]
    ours = {key: value.tolist() if isinstance(value, np.ndarray) else value for key, value in ours.items()}
    assert ours == {key: field.contents() for key, field in fields.items() if not key.startswith("GGUF.")}


@pytest.mark.slow
def test_one_model_as_tokenizer_json_and_as_gguf(smollm2_gguf):
    assert essence(vb.load_vocabulary(gguf_file("llama-bpe"))) == essence(vb.load_vocabulary(llama3_folder()))
    assert essence(vb.load_vocabulary(gguf_file("gpt-2"))) == essence(vb.load_vocabulary("gpt2"))

    converted, original = vb.load_vocabulary(smollm2_gguf), vb.load_vocabulary(SMOLLM2)
    assert (converted.tokens, converted.special_ids) == (original.tokens, original.special_ids)
    assert (set(converted.eos_ids), original.eos_ids) == ({0, 2, 4}, (2,))  # llama.cpp stops on more

    padded, original = map(vb.load_vocabulary, (gguf_file("gpt-neox"), model_folder("EleutherAI/pythia-70m")))
    assert padded.tokens[: len(original)] == original.tokens
    assert padded.is_text.nonzero()[0].tolist() == original.is_text.nonzero()[0].tolist()


@pytest.mark.parametrize(
    "extra",
    [
        *([spelling] for spelling in sorted(endings.SPELLINGS)),
        ["<|end|>", "<|return|>", "<|call|>"],
        ["<|end|>", "<|calls|>", "<|flush|>"],
        ["</s>", "<|tool_response>"],
        ["</s>", "<|plamo:eos|>"],
        ["</s>", '<rfl:parameter name="'],
    ],
    ids=str,
)
def test_each_spelling_rule_agrees_with_llama_cpp(tmp_path, extra):
    kind = CONTROL if len(extra) == 3 else NORMAL
    assert_agrees_with_llama_cpp(write_spm(tmp_path / "m.gguf", extra, kind))


@pytest.mark.parametrize(
    "values",
    [
        {"eot_token_id": 259, "eom_token_id": 260},
        {"fim_pad_token_id": 259},
        {"eos_token_id": 263},
        {"eos_token_id": 9999},
        {"add_bos_token": False, "add_eos_token": True},
        *({"model": "gpt2", "pre": pre} for pre in ("llama-bpe", "tekken", "qwen2", "sarvam-moe", "flint", "soprano")),
        {"model": "gemma4", "add_bos_token": False, "bos_token_id": 1, "eos_token_id": 2},
    ],
    ids=str,
)
def test_settings_and_defaults_agree_with_llama_cpp(tmp_path, values):
    assert_agrees_with_llama_cpp(
        write_spm(tmp_path / "m.gguf", ["a", "b", "<PAD>", "<|user|>", "<|plamo:eos|>", "</s>"], **values)
    )


def test_rival_spellings_for_one_role_are_neither_text_nor_eos(tmp_path):
    vocab = vb.load_vocabulary(write_spm(tmp_path / "m.gguf", ["<PAD>", "[PAD]"]))
    assert (vocab.eos_ids, vocab.is_text[259:].tolist()) == ((2,), [False, False])


def test_rwkv_pieces_are_unescaped(tmp_path):
    tokens = [b"\n", b"\n\n", b"\xe7\x8c", b"\\", b"'\"", b"\t a"]
    pieces = ["<s>", *(repr(token)[2:-1] for token in tokens)]
    kinds = [CONTROL, *[NORMAL] * 6]
    path = write(tmp_path / "m.gguf", pieces, kinds, "rwkv", eos_token_id=0, eot_token_id=2)
    _, vocab = assert_agrees_with_llama_cpp(path)
    assert list(vocab)[1:] == tokens


@pytest.mark.parametrize("order", gguf.GGUFEndian)
def test_token_kinds(tmp_path, order):
    kinds = {"<unk>": UNKNOWN, "<s>": CONTROL, "</s>": CONTROL, "<div>": NORMAL, "▁a": NORMAL, "<0x41>": BYTE}
    kinds |= {"<think>▁": USER_DEFINED, "<spare>": UNUSED, "[PAD8]": USER_DEFINED, "<pad>": NORMAL, "-" * 64: NORMAL}
    path = write(tmp_path / "m.gguf", list(kinds), list(kinds.values()), order=order, padding_token_id=9)
    vocab = vb.load_vocabulary(path)
    text = [vocab[i] for i in vocab.is_text.nonzero()[0]]
    assert (text, vocab.fallback_ids) == ([b"<div>", b" a", b"A", "<think>▁".encode(), b"-" * 64], {5})


def test_weights_are_not_read(tmp_path):
    with write_spm(tmp_path / "m.gguf", [], weights=True).open("rb") as file:
        assert len(read_stream(file).tokens) == 259
        assert file.tell() < 10_000 < len(file.read())


def test_a_folder_with_one_model_loads_and_one_with_two_does_not(tmp_path):
    write_spm(tmp_path / "m-00001-of-00002.gguf", [])
    for name in ("m-00002-of-00002.gguf", "mmproj-m.gguf"):
        write(tmp_path / name, ["a"], model="none")
    assert len(vb.load_vocabulary(tmp_path)) == 259
    with pytest.raises(vb.VocabularyError, match=r"00002\.gguf.*first part"):
        vb.load_vocabulary(tmp_path / "m-00002-of-00002.gguf")
    write_spm(tmp_path / "other.gguf", [])
    with pytest.raises(vb.VocabularyError, match=r"several tokenizers.*other\.gguf"):
        vb.load_vocabulary(tmp_path)


@pytest.fixture(scope="module")
def small_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("gguf") / "m.gguf"
    return write(path, ["<unk>", "<s>", "</s>", "<0x41>"], [2, 3, 3, 6], eos_token_id=2).read_bytes()


def test_a_file_cut_anywhere_in_its_metadata_is_refused(small_file):
    read_stream(whole := io.BytesIO(small_file))
    for length in range(4, whole.tell()):
        with pytest.raises(vb.VocabularyError, match="truncated"):
            read_stream(io.BytesIO(small_file[:length]))


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.data())
def test_a_damaged_file_loads_or_gives_our_error(small_file, data):
    damaged = bytearray(small_file)
    damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    try:
        assert len(read_stream(io.BytesIO(damaged)).tokens) <= 4
    except vb.VocabularyError as error:
        assert "GGUF" in str(error)
