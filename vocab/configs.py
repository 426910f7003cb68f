"""What a model's config files add to its tokenizer: more tokens and EOS, the BOS rule and the logits' width."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from .cache import Cache
from .errors import VocabularyError
from .model_files import ModelFiles, read_text
from .table import TokenTable, with_markers
from .vocabulary import MAX_SIZE, as_ids

PieceToId = Callable[[str], int | None]

_MODEL_CONFIGS = ("generation_config.json", "config.json")
_TOKENIZER_CONFIGS = ("tokenizer_config.json", "special_tokens_map.json")
_CONTROL_ROLES = ("bos", "eos", "pad", "unk", "sep", "cls", "mask")
_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON can spell half a character


@dataclass(frozen=True)
class Config:
    """Settings whose values are checked as they are read."""

    values: Mapping[str, Any]
    origin: str

    def get(self, key: str, *types: type) -> Any:
        value = self.values.get(key)
        if value is not None and type(value) not in types:
            raise self.error(key, " or ".join(kind.__name__ for kind in types))
        return value

    def section(self, key: str) -> "Config":
        return Config(self.get(key, dict) or {}, self.origin)

    def spelling(self, key: str, token: object) -> str:
        """A token is written as its spelling, or as an object that holds it."""
        content = token.get("content") if isinstance(token, dict) else token
        if not isinstance(content, str) or _SURROGATE.search(content):
            raise self.error(key, "made of token spellings")
        return content

    def error(self, key: str, expected: str) -> VocabularyError:
        return VocabularyError(f"{key} in {self.origin} must be {expected}, not {self.values.get(key)!r:.80}")


@dataclass(frozen=True)
class ModelSettings:
    """The part of a model's config, on disk or live in an engine, that bears on its vocabulary."""

    origin: str
    eos_ids: tuple[int, ...]
    role_ids: tuple[int, ...]
    size: int | None

    @classmethod
    def parse(cls, values: Mapping[str, Any], origin: str) -> "ModelSettings":
        config = Config(values, origin)
        eos: tuple[int, ...] = ()
        roles, size = [], None
        # Multimodal models keep the language model's settings in a section of their own.
        for section in (config, config.section("text_config")):
            if (ids := section.get("eos_token_id", int, list, tuple)) is not None:
                eos += as_ids(ids, f"eos_token_id in {origin}")
            roles += [section.get(f"{role}_token_id", int, list) for role in ("bos", "pad", "unk")]
            size = section.get("vocab_size", int) or size
            if size and not 0 < size <= MAX_SIZE:
                raise section.error("vocab_size", f"from 1 to {MAX_SIZE}")
        return cls(origin, eos, tuple(i for i in roles if isinstance(i, int)), size)

    def apply(self, table: TokenTable) -> None:
        table.add_eos(self.eos_ids, self.origin)
        table.add_special_roles(self.role_ids)
        table.size = self.size or table.size


_ADJUSTED = Cache(is_costly=True, most=8)


def with_settings(table: TokenTable, *settings: ModelSettings) -> TokenTable:
    """A shared table, with what a live engine says added to a copy of it."""

    def adjusted() -> TokenTable:
        copy = table.copy()
        for each in settings:
            each.apply(copy)
        return copy

    return _ADJUSTED.get((table, settings), adjusted, table.bytes_held)


def apply_configs(table: TokenTable, files: ModelFiles, piece_to_id: PieceToId | None = None) -> TokenTable:
    """Complete a table that was read from a tokenizer file. By default, pieces are looked up by their bytes."""
    lookup = piece_to_id or {token.decode(errors="replace"): i for i, token in enumerate(table.tokens)}.get
    configs = [Config(files.config(name), name) for name in _TOKENIZER_CONFIGS]
    added = _add_missing_tokens(table, files, configs[0], lookup)

    def find(piece: str) -> int | None:
        return added[piece] if piece in added else lookup(piece)

    for config in configs:
        _apply_named_tokens(table, config, find)
    apply_model_configs(table, files)
    named = {key: find(piece) for key, piece in table.template_tokens.items()}
    apply_prompt_flags(table, configs[0], named.get("bos_token"), named.get("eos_token"))
    table.name_for_templates(table.prompt_rule.bos_id, next(iter(table.eos), None))
    table.templates = _templates(files, configs[0])
    return table


def apply_model_configs(table: TokenTable, files: ModelFiles) -> None:
    for name in _MODEL_CONFIGS:
        ModelSettings.parse(files.config(name), name).apply(table)


def apply_prompt_flags(table: TokenTable, config: Config, bos_id: int | None, eos_id: int | None) -> None:
    """`add_bos_token` and `add_eos_token` outrank a post-processor, as they do when a model becomes a GGUF."""
    rule = table.prompt_rule if bos_id is None else replace(table.prompt_rule, bos_id=bos_id)
    eos_id = next(iter(table.eos), None) if eos_id is None else eos_id
    for key, side, token_id in (("add_bos_token", "prefix", rule.bos_id), ("add_eos_token", "suffix", eos_id)):
        wanted = config.get(key, bool)
        if token_id is not None and wanted is not None and wanted != (token_id in getattr(rule, side)):
            change: dict[str, Any] = {side: (token_id,) * wanted}
            rule = replace(rule, origin=f"{key} in {config.origin}", **change)
    table.prompt_rule = rule


def named_templates(config: Config) -> dict[str, str]:
    """`chat_template` is one template, a mapping by name, or a list of named ones."""
    templates = config.get("chat_template", str, dict, list) or {}
    if isinstance(templates, str):
        return {"default": templates}
    if isinstance(templates, list) and all(isinstance(entry, dict) for entry in templates):
        templates = {str(entry.get("name")): entry.get("template") for entry in templates}
    if not isinstance(templates, dict) or not all(isinstance(text, str) for text in templates.values()):
        raise config.error("chat_template", "a template or a list of named ones")
    return dict(templates)


def _add_missing_tokens(table: TokenTable, files: ModelFiles, config: Config, lookup: PieceToId) -> dict[str, int]:
    """Take in the added tokens that only the configs list, and return their IDs."""
    listed = Config(files.config("added_tokens.json"), "added_tokens.json")
    ids = {listed.spelling(piece, piece): listed.get(piece, int) for piece in listed.values}
    special = []
    for key, token in config.section("added_tokens_decoder").values.items():
        if not key.isdecimal() or not isinstance(token, dict):
            raise config.error("added_tokens_decoder", "a mapping from IDs to tokens")
        ids[piece := config.spelling("added_tokens_decoder", token)] = int(key)
        special += [piece] * bool(token.get("special"))
    if not all(0 <= i < MAX_SIZE for i in ids.values() if i is not None):
        raise VocabularyError(f"an added token's ID in {listed.origin} or {config.origin} is out of range")
    missing = {piece: i for piece, i in ids.items() if piece and i is not None and lookup(piece) is None}
    table.fill({i: piece.encode() for piece, i in missing.items()})
    table.add_special(missing[piece] if piece in missing else lookup(piece) for piece in special)
    if table.encode:
        table.encode = with_markers(table.encode, missing)
    return missing


def _apply_named_tokens(table: TokenTable, config: Config, find: PieceToId) -> None:
    for key in (f"{role}_token" for role in _CONTROL_ROLES):
        if token := config.get(key, str, dict):
            piece = config.spelling(key, token)
            table.template_tokens.setdefault(key, piece)
            table.add_special([find(piece)])
            if key == "eos_token":
                table.add_eos(find(piece), config.origin)
    for key in ("additional_special_tokens", "extra_special_tokens"):
        extra = config.get(key, list, dict) or []
        tokens = extra.values() if isinstance(extra, dict) else extra
        table.add_special(find(config.spelling(key, token)) for token in tokens if token)


def _templates(files: ModelFiles, config: Config) -> dict[str, str]:
    """A template file outranks the config, as it does in transformers."""
    paths = {
        "default": files.find("chat_template.jinja"),
        "tool_use": files.find("additional_chat_templates/tool_use.jinja"),
    }
    return {name: read_text(path) for name, path in paths.items() if path} or named_templates(config)
