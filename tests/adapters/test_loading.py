import pytest

import vocabridge as vb


def test_an_unknown_object_is_named():
    with pytest.raises(vb.VocabularyError, match=r"from a float.*transformers"):
        vb.load_vocabulary(1.5)


def test_missing_and_broken_files_are_named(tmp_path):
    with pytest.raises(vb.VocabularyError, match=r"tokenizer\.json does not exist"):
        vb.load_vocabulary(str(tmp_path / "tokenizer.json"))
    with pytest.raises(vb.VocabularyError, match="found no tokenizer"):
        vb.load_vocabulary(tmp_path)
    (tmp_path / "tokenizer.json").write_text('{"model":')
    with pytest.raises(vb.VocabularyError, match=r"tokenizer\.json is not"):
        vb.load_vocabulary(tmp_path)


def test_a_malformed_model_name_is_named():
    with pytest.raises(vb.VocabularyError, match="no/such/folder"):
        vb.load_vocabulary("no/such/folder")
