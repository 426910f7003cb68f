"""Live transformers tokenizers, fast and slow, and the models and configs that lead to them."""

from pathlib import Path
from typing import Any

from ..configs import apply_model_config, apply_model_configs
from ..errors import VocabularyError
from ..model_files import ModelFiles
from ..pieces import METASPACE, decode_byte_level, decode_text
from ..table import TokenTable, read_once
from . import tokenizer_json


def load(source: Any) -> TokenTable | None:
    if hasattr(source, "convert_ids_to_tokens"):
        fast = getattr(source, "backend_tokenizer", None)
        contents = tokenizer_json.fingerprint(fast) if fast else len(source)
        return read_once(_read_tokenizer, source, (contents, source.eos_token_id, *source.all_special_ids))
    if hasattr(source, "tokenizer"):  # a processor or pipeline
        return load(source.tokenizer)
    config = getattr(source, "config", source)
    return _read_model(source, config) if hasattr(config, "name_or_path") else None


def _read_model(model: Any, config: Any) -> TokenTable:
    from transformers import AutoTokenizer

    try:
        table = _read_tokenizer(AutoTokenizer.from_pretrained(config.name_or_path, trust_remote_code=False))
    except (OSError, ValueError) as error:
        raise VocabularyError(f"cannot find the model's tokenizer ({error}); pass the tokenizer") from error
    if generation_config := getattr(model, "generation_config", None):
        apply_model_config(table, generation_config.to_dict(), "the model's generation config")
    apply_model_config(table, config.to_dict(), "the model's config")
    return table


def _read_tokenizer(tokenizer: Any) -> TokenTable:
    fast = getattr(tokenizer, "backend_tokenizer", None)
    table = tokenizer_json.read_tokenizer(fast) if fast else _read_slow(tokenizer)
    table.add_special(tokenizer.all_special_ids)
    table.add_eos(tokenizer.eos_token_id, "the tokenizer")
    if files := _model_files(tokenizer):
        apply_model_configs(table, files)
    # Tokens added since loading mean that the model is resized too, which its saved config cannot know.
    saved_ids = tokenizer.init_kwargs.get("added_tokens_decoder") or ()
    if table.size and len(table.tokens) - 1 not in saved_ids:
        table.size = max(table.size, len(table.tokens))
    return table


def _model_files(tokenizer: Any) -> ModelFiles | None:
    name, settings = tokenizer.name_or_path, tokenizer.init_kwargs
    # The folder of a saved file also reflects a subfolder or revision that the name does not.
    saved = settings.get("vocab_file") or settings.get("tokenizer_file")
    folder = Path(saved).parent if isinstance(saved, str) and Path(saved).is_file() else None
    if name and Path(name).is_dir():
        return ModelFiles(folder or Path(name))
    if not name or settings.get("is_local"):
        return None
    revision = folder.name if folder and folder.parent.name == "snapshots" else None
    return ModelFiles(name, revision, offline=bool(settings.get("local_files_only")), optional=True)


def _read_slow(tokenizer: Any) -> TokenTable:
    added = tokenizer.added_tokens_decoder
    encodings = [value for value in vars(tokenizer).values() if hasattr(value, "decode_single_token_bytes")]
    table = _read_tiktoken(encodings[0]) if encodings else _read_pieces(tokenizer)
    tokens = [*table.tokens, *[b""] * (max(added, default=0) + 1 - len(table.tokens))]
    for token_id, token in added.items():
        tokens[token_id] = token.content.encode()  # slow tokenizers write added tokens out as they are
    table.tokens = tokens
    table.add_special(token_id for token_id, token in added.items() if token.special)
    return table


def _read_tiktoken(encoding: Any) -> TokenTable:
    tokens = [b""] * encoding.n_vocab
    for token, token_id in encoding._mergeable_ranks.items():
        tokens[token_id] = token
    for spelling, token_id in encoding._special_tokens.items():
        tokens[token_id] = spelling.encode()
    return TokenTable(tokens, "tiktoken", set(encoding._special_tokens.values()))


def _read_pieces(tokenizer: Any) -> TokenTable:
    ids = set(tokenizer.get_vocab().values())
    pieces = [tokenizer.convert_ids_to_tokens(i) if i in ids else "" for i in range(max(ids) + 1)]
    if model := getattr(tokenizer, "sp_model", None):
        table = decode_text(pieces, [METASPACE], byte_fallback=model.is_byte(model.piece_to_id("<0x00>")))
        # A wrapper may renumber the pieces, so they are looked up by spelling.
        kinds = (model.is_control, model.is_unknown, model.is_unused)
        control = {model.id_to_piece(i) for i in range(len(model)) if any(is_kind(i) for is_kind in kinds)}
        table.add_special(i for i, piece in enumerate(pieces) if piece in control)
        return table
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
