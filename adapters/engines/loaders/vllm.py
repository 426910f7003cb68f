"""vLLM's engines, configs and tokenizers."""

from dataclasses import replace
from functools import partial
from typing import Any

from vocabridge.engines.loaders import transformers
from vocabridge.errors import VocabularyError
from vocabridge.vocab.configs import ModelSettings, with_settings
from vocabridge.vocab.table import TokenTable, read_once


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
    return transformers.load(tokenizer)


def _read_mistral(tokenizer: Any) -> TokenTable:
    table = transformers.read_tokenizer(tokenizer.transformers_tokenizer)
    return replace(table, render_chat=partial(tokenizer.apply_chat_template, tokenize=True))
