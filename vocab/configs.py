"""What a model's config files add to its tokenizer: more EOS and control tokens, and the logits' width."""

from collections.abc import Callable, Mapping
from typing import Any

from .model_files import ModelFiles
from .table import TokenTable

_CONTROL_ROLES = ("bos", "eos", "pad", "unk", "sep", "cls", "mask")


def apply_model_configs(table: TokenTable, files: ModelFiles) -> None:
    for name in ("generation_config.json", "config.json"):
        apply_model_config(table, files.config(name), name)


def apply_model_config(table: TokenTable, config: Mapping[str, Any], origin: str) -> None:
    # Multimodal models keep the language model's settings in a section of their own.
    for section in (config, config.get("text_config") or {}):
        table.add_eos(section.get("eos_token_id"), origin)
        table.size = section.get("vocab_size") or table.size
        # Configs inherit stale defaults such as pad_token_id=0, and "!" must not stop being text for that.
        named = (section.get(f"{role}_token_id") for role in ("bos", "pad", "unk"))
        table.add_special(i for i in named if isinstance(i, int) and not _is_sole_byte(table, i))


def apply_tokenizer_configs(table: TokenTable, files: ModelFiles, piece_to_id: Callable[[str], int | None]) -> None:
    for name in ("tokenizer_config.json", "special_tokens_map.json"):
        config = files.config(name)
        if eos := config.get("eos_token"):
            table.add_eos(piece_to_id(_content(eos)), name)
        named = [config.get(f"{role}_token") for role in _CONTROL_ROLES]
        for key in ("additional_special_tokens", "extra_special_tokens"):
            extra = config.get(key) or []
            named += extra.values() if isinstance(extra, dict) else extra
        named += [token for token in (config.get("added_tokens_decoder") or {}).values() if token.get("special")]
        table.add_special(piece_to_id(_content(token)) for token in named if token)


def _content(token: str | Mapping[str, str]) -> str:
    return token if isinstance(token, str) else token["content"]


def _is_sole_byte(table: TokenTable, token_id: int) -> bool:
    return 0 <= token_id < len(table.tokens) and len(table.tokens[token_id]) == 1
