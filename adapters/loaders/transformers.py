"""Live transformers tokenizers, fast and slow, and the models and configs that lead to them."""

from functools import partial
from pathlib import Path
from typing import Any

from vocabridge.errors import VocabularyError
from vocabridge.loaders import mistral
from vocabridge.vocab.configs import (
    Config,
    ModelSettings,
    apply_model_configs,
    apply_prompt_flags,
    named_templates,
    with_settings,
)
from vocabridge.vocab.formats import sentencepiece, tiktoken, tokenizer_json
from vocabridge.vocab.model_files import HubFiles, ModelFiles, stamp
from vocabridge.vocab.pieces import decode_byte_level, decode_text
from vocabridge.vocab.prompt_rule import TEXT, PromptRule
from vocabridge.vocab.table import TokenTable, read_once


def load(source: Any) -> TokenTable | None:
    if hasattr(source, "convert_ids_to_tokens"):
        return read_once(read_tokenizer, source, _fingerprint(source))
    if hasattr(source, "tokenizer"):  # a processor or pipeline
        table = load(source.tokenizer)
        return _with_model(table, source.model) if table and hasattr(source, "model") else table
    name = getattr(getattr(source, "config", source), "name_or_path", None)
    if name is None:
        return None
    return _with_model(read_once(_read_named, name, name and Path(name).is_dir() and stamp(Path(name))), source)


def read_tokenizer(tokenizer: Any) -> TokenTable:
    if _is_mistral(tokenizer):
        table = mistral.read_tokenizer(mistral.innermost(tokenizer.tokenizer))
        # Its text form is lossy: Mistral's tokenizers do not read control tokens from text.
        table.render_chat = partial(tokenizer.apply_chat_template, tokenize=True, return_dict=False)
        if files := _model_files(tokenizer):
            apply_model_configs(table, files)
        return table

    fast = getattr(tokenizer, "backend_tokenizer", None)
    table = tokenizer_json.read_tokenizer(fast) if fast else _read_slow(tokenizer)
    table.add_special(tokenizer.all_special_ids)
    table.add_eos(tokenizer.eos_token_id, "the tokenizer")
    settings = tokenizer.init_kwargs
    flags = {}
    if files := _model_files(tokenizer):
        apply_model_configs(table, files)
        # transformers drops these flags if there is a tokenizer.json, which leaves some models without their BOS.
        flags = files.config("tokenizer_config.json") if fast else {}
    apply_prompt_flags(table, Config(flags, "tokenizer_config.json"), tokenizer.bos_token_id, tokenizer.eos_token_id)
    # Tokens added since loading mean that the model is resized too, which its saved config cannot know.
    if table.size and len(table.tokens) - 1 not in (settings.get("added_tokens_decoder") or ()):
        table.size = max(table.size, len(table.tokens))

    table.render_chat = partial(tokenizer.apply_chat_template, tokenize=False)
    table.templates = named_templates(Config({"chat_template": tokenizer.chat_template}, "the tokenizer"))
    table.template_tokens = dict(tokenizer.special_tokens_map)
    return table


def _is_mistral(tokenizer: Any) -> bool:
    return hasattr(vars(tokenizer).get("tokenizer"), "instruct_tokenizer")


def _fingerprint(tokenizer: Any) -> object:
    """A cheap value that changes when the tokenizer is edited. Mistral's cannot be."""
    if _is_mistral(tokenizer):
        return None
    fast = getattr(tokenizer, "backend_tokenizer", None)
    contents = tokenizer_json.fingerprint(fast) if fast else (len(tokenizer), _slow_prompt_rule(tokenizer))
    roles = (tokenizer.bos_token_id, tokenizer.eos_token_id, *tokenizer.all_special_ids)
    return contents, roles, str(tokenizer.chat_template)


def _read_named(name: str) -> TokenTable:
    from transformers import AutoTokenizer

    try:
        return read_tokenizer(AutoTokenizer.from_pretrained(name, trust_remote_code=False))
    except (OSError, ValueError) as error:
        raise VocabularyError(f"cannot find the model's tokenizer ({error}); pass the tokenizer") from error


def _with_model(table: TokenTable, model: Any) -> TokenTable:
    configs = {
        "the model's generation config": getattr(model, "generation_config", None),
        "the model's config": getattr(model, "config", model),
    }
    settings = (ModelSettings.parse(config.to_dict(), origin) for origin, config in configs.items() if config)
    return with_settings(table, *settings)


def _model_files(tokenizer: Any) -> ModelFiles | None:
    name, settings = tokenizer.name_or_path, tokenizer.init_kwargs
    # The folder of a saved file also reflects a subfolder, revision or cache that the name does not.
    saved = settings.get("vocab_file") or settings.get("tokenizer_file") or vars(tokenizer).get("_tokenizer_path")
    folder = Path(saved).parent if isinstance(saved, str | Path) and Path(saved).is_file() else None
    if name and Path(name).is_dir():
        return ModelFiles(folder or Path(name))
    revision = cache = None
    if folder and folder.parent.name == "snapshots":
        name = name or folder.parents[1].name.removeprefix("models--").replace("--", "/")
        revision, cache = folder.name, folder.parents[2]
    if not name or settings.get("is_local"):
        return None
    return HubFiles(name, revision, cache, offline=bool(settings.get("local_files_only")), already_loaded=True)


def _read_slow(tokenizer: Any) -> TokenTable:
    added = tokenizer.added_tokens_decoder
    encodings = list(filter(tiktoken.is_encoding, vars(tokenizer).values()))
    table = tiktoken.read_encoding(encodings[0]) if encodings else _read_pieces(tokenizer)
    table.fill(dict.fromkeys(added, b""))
    for token_id, token in added.items():
        table.tokens[token_id] = token.content.encode()  # slow tokenizers write added tokens out as they are
    table.add_special(token_id for token_id, token in added.items() if token.special)
    table.prompt_rule = _slow_prompt_rule(tokenizer)
    table.encode = lambda text: tokenizer.convert_tokens_to_ids(tokenizer.tokenize(text, split_special_tokens=False))
    return table


def _slow_prompt_rule(tokenizer: Any) -> PromptRule:
    return PromptRule.around(tokenizer.build_inputs_with_special_tokens([TEXT]), "the tokenizer")


def _read_pieces(tokenizer: Any) -> TokenTable:
    ids = set(tokenizer.get_vocab().values())
    pieces = [tokenizer.convert_ids_to_tokens(i) if i in ids else "" for i in range(max(ids) + 1)]
    if model := getattr(tokenizer, "sp_model", None):
        return sentencepiece.read_pieces(model, pieces)
    if hasattr(tokenizer, "byte_decoder"):
        return decode_byte_level(pieces)
    for token_id in tokenizer.added_tokens_decoder:
        pieces[token_id] = ""
    # The rest declare their scheme only through code, so it is asked how it joins pieces.
    if {"Ã", "©"} <= set(pieces) and tokenizer.convert_tokens_to_string(["Ã", "©"]) == "é":
        return TokenTable([piece.encode("latin-1") for piece in pieces], "bytes")
    ordinary = [piece for piece in pieces if piece]
    if tokenizer.convert_tokens_to_string(ordinary) != "".join(ordinary):
        raise VocabularyError(
            f"{type(tokenizer).__name__} does not simply join its pieces, and declares no scheme that gives "
            "each token fixed bytes; use its fast version, or build a Vocabulary from the bytes directly"
        )
    return decode_text(pieces)
