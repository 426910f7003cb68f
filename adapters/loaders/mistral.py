"""mistral-common's tokenizers, which transformers and vLLM also wrap."""

from typing import Any

from vocabridge.vocab.configs import apply_model_configs
from vocabridge.vocab.formats import sentencepiece, tekken
from vocabridge.vocab.model_files import ModelFiles
from vocabridge.vocab.table import TokenTable, read_once


def load(source: Any) -> TokenTable | None:
    tokenizer = innermost(source)
    return read_once(read_tokenizer, tokenizer, None) if hasattr(tokenizer, "n_words") else None


def innermost(source: Any) -> Any:
    instruct = getattr(source, "instruct_tokenizer", source)
    return getattr(instruct, "tokenizer", instruct)


def read_tokenizer(tokenizer: Any) -> TokenTable:
    is_tekken = hasattr(tokenizer, "id_to_byte_piece")
    table = tekken.read_tekkenizer(tokenizer) if is_tekken else sentencepiece.read_processor(tokenizer._model)
    table.name_for_templates(table.prompt_rule.bos_id, tokenizer.eos_id)
    if tokenizer._file_path:  # the public property raises for a tokenizer that was built in memory
        apply_model_configs(table, ModelFiles(tokenizer._file_path.parent))
    return table
