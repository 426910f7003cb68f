import pickle

import numpy as np
import pytest

import vocabridge as vb

TOKENS = [b"x", b"[PAD]", b"x", b"</s>", b"<|end|>", b""]


def test_tokens_are_indexed_by_id():
    vocab = vb.Vocabulary(TOKENS, eos_ids=np.array([4, 3, 4]), special_ids=[1], size=8)
    assert (list(vocab), len(vocab), vocab.size) == (TOKENS, 6, 8)
    assert (vocab.eos_ids, vocab.special_ids) == ((4, 3), {1, 3, 4})
    assert (vocab.ids_for(b"x"), vocab.ids_for(b"y")) == ((0, 2), ())
    assert vocab.is_text.nonzero()[0].tolist() == [0, 2]
    with pytest.raises(IndexError):
        vocab[-1]


def test_resizing_and_pickling_keep_the_eos_set():
    vocab = vb.Vocabulary(TOKENS, eos_ids=[4, 3])
    assert pickle.loads(pickle.dumps(vocab)) == vocab
    assert vb.load_vocabulary(vocab, size=64).eos_ids == (4, 3)
    with pytest.raises(vb.VocabularyError, match="EOS ID 4"):
        vb.load_vocabulary(vocab, size=4)


def test_spelling_prefers_long_and_ordinary_tokens():
    vocab = vb.Vocabulary([b"A", b"A", b"AB", b"AA"], eos_ids=3, fallback_ids=[0])
    assert (vocab.spell(b"AAB"), vocab.spell(b"C")) == ([1, 2], None)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"eos_ids": 6}, "EOS ID 6.*between 0 and 5"),
        ({"eos_ids": -1}, "EOS ID -1"),
        ({"eos_ids": []}, "pass eos_ids"),
        ({"eos_ids": "</s>"}, "must be a token ID"),
        ({"special_ids": [9]}, "special_ids"),
        ({"size": 0}, "size"),
        ({"size": 1 << 40}, "size"),
        ({"tokens": ["a"] * 6}, "bytes"),
        ({"tokens": []}, "non-empty"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(vb.VocabularyError, match=cause):
        vb.Vocabulary(**{"tokens": TOKENS, "eos_ids": 3} | arguments)
