"""The tokenizers of Meta's llama-models package, which add roles to a tiktoken encoding."""

from typing import Any

from vocabridge.vocab.formats.tiktoken import read_encoding
from vocabridge.vocab.prompt_rule import PromptRule
from vocabridge.vocab.table import TokenTable, read_once


def load(tokenizer: Any) -> TokenTable | None:
    return read_once(_read, tokenizer, tuple(tokenizer.stop_tokens)) if hasattr(tokenizer, "stop_tokens") else None


def _read(tokenizer: Any) -> TokenTable:
    table = read_encoding(tokenizer.model)
    table.add_eos(tokenizer.stop_tokens, "the tokenizer's stop_tokens")
    table.prompt_rule = PromptRule(tokenizer.bos_id, (tokenizer.bos_id,), origin="the tokenizer")
    table.name_for_templates(tokenizer.bos_id, tokenizer.eos_id)
    return table
