"""vLLM's engines, configs and tokenizers."""

from dataclasses import replace
from functools import partial
from typing import Any

from vocabridge.errors import VocabularyError
from vocabridge.loaders import transformers
from vocabridge.vocab.configs import ModelSettings, with_settings
from vocabridge.vocab.formats import sentencepiece, tiktoken
from vocabridge.vocab.prompt_rule import PromptRule
from vocabridge.vocab.table import TokenTable, read_once, with_markers


def load(source: Any) -> TokenTable | None:
    config = getattr(source, "model_config", source)  # an LLM, an engine or a VllmConfig
    if not hasattr(config, "try_get_generation_config"):
        return _load_tokenizer(source)

    from vllm.tokenizers import cached_tokenizer_from_config

    tokenizer = cached_tokenizer_from_config(config)
    if tokenizer is None:
        raise VocabularyError("vLLM has no tokenizer under skip_tokenizer_init; pass the model's name or folder")
    table = _load_tokenizer(tokenizer)
    return table and with_settings(
        table,
        ModelSettings.parse(config.try_get_generation_config(), "vLLM's generation config"),
        ModelSettings.parse({"vocab_size": config.get_vocab_size()}, "vLLM's model config"),
    )


def _load_tokenizer(tokenizer: Any) -> TokenTable | None:
    if hasattr(tokenizer, "transformers_tokenizer"):
        return read_once(_read_mistral, tokenizer, None)
    if hasattr(tokenizer, "max_token_id") and not hasattr(tokenizer, "init_kwargs"):
        return read_once(_read_own, tokenizer, None)
    return transformers.load(tokenizer)


def _read_mistral(tokenizer: Any) -> TokenTable:
    table = transformers.read_tokenizer(tokenizer.transformers_tokenizer)
    return replace(table, render_chat=partial(tokenizer.apply_chat_template, tokenize=True))


def _read_own(tokenizer: Any) -> TokenTable:
    """vLLM has a few tokenizer classes of its own, each around a SentencePiece model or a tiktoken encoding."""
    parts = vars(tokenizer).values()
    if encoding := next(filter(tiktoken.is_encoding, parts), None):
        table = tiktoken.read_encoding(encoding)
    elif processor := next(filter(sentencepiece.is_processor, parts), None):
        table = sentencepiece.read_processor(processor)
    else:
        raise VocabularyError(f"{type(tokenizer).__name__} declares no scheme for its bytes; pass the model's folder")
    added = tokenizer.get_added_vocab()
    table.fill({token_id: piece.encode() for piece, token_id in added.items()})
    table.add_special(tokenizer.all_special_ids)
    table.add_eos(tokenizer.eos_token_id, "the tokenizer")
    bos, around_nothing = tokenizer.bos_token_id, tuple(tokenizer.encode("", add_special_tokens=True))
    start = int(around_nothing[:1] == (bos,))
    table.prompt_rule = PromptRule(bos, around_nothing[:start], around_nothing[start:], "the tokenizer")
    table.encode = table.encode and with_markers(table.encode, added)
    table.render_chat = partial(tokenizer.apply_chat_template, tokenize=False)
    return table
