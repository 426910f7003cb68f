"""ExLlamaV2 and ExLlamaV3. Their own piece lists are decoded text, so the tokenizer inside is read instead."""

from pathlib import Path
from typing import Any

from vocabridge.loaders import load_table
from vocabridge.vocab.configs import ModelSettings, apply_configs, with_settings
from vocabridge.vocab.formats import tokenizer_json
from vocabridge.vocab.model_files import ModelFiles
from vocabridge.vocab.table import TokenTable, read_once

_INVENTED_EOS = 2  # what both engines say when the model declares none


def load_v2(source: Any) -> TokenTable | None:
    tokenizer = _tokenizer(source)
    config = getattr(tokenizer or source, "config", source)
    if not hasattr(config, "model_dir"):
        return None
    inner = tokenizer and tokenizer.tokenizer_model.hf_tokenizer
    listed = getattr(config, "generation_config", {}).get("eos_token_id")
    return _load(tokenizer, inner, config, config.model_dir, listed)


def load_v3(source: Any) -> TokenTable | None:
    tokenizer = _tokenizer(source)
    config = getattr(tokenizer or source, "config", source)
    if not hasattr(config, "eos_token_id_list"):
        return None
    return _load(tokenizer, tokenizer and tokenizer.tokenizer, config, config.directory, config.eos_token_id_list)


def _tokenizer(source: Any) -> Any:
    """The source or a generator's tokenizer. Models and configs have none."""
    source = getattr(source, "generator", source)  # an async generator wraps a plain one
    candidates = (source, getattr(source, "tokenizer", None))
    return next((each for each in candidates if hasattr(each, "extended_piece_to_id")), None)


def _load(tokenizer: Any, inner: Any, config: Any, folder: str, listed_eos: list[int] | None) -> TokenTable:
    if inner:
        table = read_once(_read, (inner, Path(folder)), tokenizer_json.fingerprint(inner))
    else:
        table = load_table(Path(folder))
    eos = [getattr(config, "eos_token_id", None), *(listed_eos or ())]
    if tokenizer and tokenizer.eos_token_id != _INVENTED_EOS:
        eos.append(tokenizer.eos_token_id)
    settings = {"eos_token_id": [i for i in eos if i is not None], "vocab_size": getattr(config, "vocab_size", None)}
    return with_settings(table, ModelSettings.parse(settings, "ExLlama's config"))


def _read(source: tuple[Any, Path]) -> TokenTable:
    tokenizer, folder = source
    return apply_configs(tokenizer_json.read_tokenizer(tokenizer), ModelFiles(folder), tokenizer.token_to_id)
