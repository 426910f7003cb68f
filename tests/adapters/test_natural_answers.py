"""Real tokenizers: the way that each spells a right answer is allowed."""

import pytest
import sentencepiece
import transformers
from models import SMOLLM2
from tokenizer_files import gguf_file, llama, mistral_file

import vocabridge as vb

T5 = "google/flan-t5-small"


def test_t5_can_answer_no():
    tokenizer = transformers.AutoTokenizer.from_pretrained(T5)
    matcher = vb.Constraint(vb.Grammar.choice(["yes", "no"]), tokenizer).matcher()
    for token_id in tokenizer.encode("no"):
        matcher.accept_token(token_id)
    assert matcher.result() == "no"


@pytest.mark.parametrize("backend", [None, "kbnf", "llguidance"])
def test_t5_cannot_write_an_object(backend):
    with pytest.raises(vb.GrammarError, match=r"no token for '{', '}'"):
        vb.Constraint(vb.Grammar.json_schema({"type": "object"}), T5, backend)
    assert vb.Constraint(vb.Grammar.json_schema(list[int] | dict), T5, backend).matcher().mask().any()


def test_a_vocabulary_knows_whether_its_tokenizer_drops_a_space():
    model = mistral_file("tokenizer.model.v1")
    dropping = [T5, model, sentencepiece.SentencePieceProcessor(str(model)), gguf_file("llama-spm")]
    dropping.append(llama(gguf_file("llama-spm")))
    keeping = [SMOLLM2, gguf_file("gemma-4"), llama(gguf_file("gemma-4")), mistral_file("tekken_240718.json")]
    found = [vb.load_vocabulary(source).drops_leading_space for source in dropping + keeping]
    assert found == [True] * len(dropping) + [False] * len(keeping)
