"""Hugging Face's `tokenizers` library and its tokenizer.json files."""

import json
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

from ..configs import apply_configs
from ..errors import INTERRUPTS, MissingExtra, VocabularyError, require
from ..model_files import ModelFiles, read_text
from ..pieces import METASPACE, WORDPIECE_REFUSAL, decode_byte_level, decode_text
from ..prompt_rule import TEXT, PromptRule
from ..table import Encode, TokenTable, read_once

# These only join pieces or trim the ends of a whole text, so they leave each token's bytes alone.
_NEUTRAL_DECODERS = ("Fuse", "Strip")


def load(tokenizer: Any) -> TokenTable | None:
    _library()
    tokenizer = getattr(tokenizer, "_tokenizer", tokenizer)  # ByteLevelBPETokenizer and its kin are wrappers
    if not hasattr(tokenizer, "get_added_tokens_decoder"):
        return None
    return read_once(read_tokenizer, tokenizer, fingerprint(tokenizer))


def read_file(path: Path, files: ModelFiles) -> TokenTable:
    tokenizers = _library()
    text = read_text(path)
    try:
        tokenizer = tokenizers.Tokenizer.from_str(text)
    except INTERRUPTS:
        raise
    except BaseException as error:  # the library raises nothing more specific, and panics on some merges
        raise VocabularyError(f"{path} is not a valid tokenizer.json: {error}") from error
    return apply_configs(read_tokenizer(tokenizer), files, tokenizer.token_to_id)


def read_tokenizer(tokenizer: Any) -> TokenTable:
    """The tokens of a `tokenizers.Tokenizer`, which itself knows of no EOS."""
    model = tokenizer.model
    if type(model).__name__ == "WordPiece" or getattr(model, "continuing_subword_prefix", None):
        raise VocabularyError(WORDPIECE_REFUSAL)
    # Unigram shows its settings only by serialising itself.
    settings = _state(model) if type(model).__name__ == "Unigram" else {}
    byte_fallback = settings.get("byte_fallback") or getattr(model, "byte_fallback", False)
    steps = _declared_steps(tokenizer)
    table = _decode(_pieces(tokenizer), steps, byte_fallback)
    table.drops_leading_space = any(map(_drops_leading_space, steps))

    table.add_special(i for i, token in tokenizer.get_added_tokens_decoder().items() if token.special)
    unknown = getattr(model, "unk_token", None)
    table.add_special([settings.get("unk_id"), unknown and tokenizer.token_to_id(unknown)])
    table.add_special([(tokenizer.padding or {}).get("pad_id")])
    table.prompt_rule = _prompt_rule(tokenizer)
    table.encode = _encoder(tokenizer)
    return table


def fingerprint(tokenizer: Any) -> object:
    """A cheap value that changes when a live `tokenizers.Tokenizer` is edited."""
    added = tokenizer.get_added_tokens_decoder()
    special = tuple(token_id for token_id, token in added.items() if token.special)
    steps = str(_declared_steps(tokenizer)), repr(tokenizer.post_processor)
    return tokenizer.get_vocab_size(False), len(added), special, steps


def _library() -> Any:
    tokenizers = require("tokenizers", "tokenizers")
    if not tokenizers.__version__.startswith("0."):
        raise MissingExtra(f"tokenizers {tokenizers.__version__} is not supported; install vocabridge[tokenizers]")
    return tokenizers


def _prompt_rule(tokenizer: Any) -> PromptRule:
    if tokenizer.post_processor is None:
        return PromptRule()
    text = _library().Encoding()
    text.pad(1, pad_id=TEXT)
    return PromptRule.around(tokenizer.post_processor.process(text).ids, "the tokenizer's post-processor")


def _encoder(tokenizer: Any) -> Encode:
    @cache
    def plain_copy() -> Any:
        plain = deepcopy(tokenizer)
        plain.no_truncation()
        plain.no_padding()
        plain.encode_special_tokens = False
        return plain

    def encode(text: str) -> list[int]:
        # Engines leave the settings of their last call behind, and those are not ours to change.
        unfit = tokenizer.truncation or tokenizer.padding or tokenizer.encode_special_tokens
        return list((plain_copy() if unfit else tokenizer).encode(text, add_special_tokens=False).ids)

    return encode


def _pieces(tokenizer: Any) -> list[str]:
    count = tokenizer.get_vocab_size(False)
    pieces = list(map(tokenizer.id_to_token, range(count)))
    # A gap means that some IDs lie past the count; only then is the slow `get_vocab` needed.
    later_ids = tokenizer.get_vocab().values() if None in pieces else tokenizer.get_added_tokens_decoder()
    pieces += map(tokenizer.id_to_token, range(count, max(later_ids, default=0) + 1))
    while pieces and pieces[-1] is None:
        pieces.pop()
    return [piece or "" for piece in pieces]


def _declared_steps(tokenizer: Any) -> list[dict[str, Any]]:
    if tokenizer.decoder is not None:
        return _flatten(_state(tokenizer.decoder), "decoders")
    if tokenizer.pre_tokenizer is None:
        return []
    # With no decoder, the step that wrote the pieces says how to read them.
    steps = _flatten(_state(tokenizer.pre_tokenizer), "pretokenizers")
    return [step for step in steps if step["type"] in ("ByteLevel", "Metaspace")]


def _decode(pieces: list[str], steps: list[dict[str, Any]], byte_fallback: bool) -> TokenTable:
    steps = [step for step in steps if step["type"] not in _NEUTRAL_DECODERS]
    if [step["type"] for step in steps] == ["ByteLevel"]:
        return decode_byte_level(pieces)
    replacements = []
    for step in steps:
        match step:
            case {"type": "ByteFallback"}:
                byte_fallback = True
            case {"type": "Metaspace"}:
                replacements.append((step.get("replacement", METASPACE[0]), " "))
            case {"type": "Replace", "pattern": {"String": marker}, "content": text}:
                replacements.append((marker, text))
            case _:
                raise VocabularyError(
                    f"the decoder step {step} does not give each token fixed bytes; if you know them, "
                    "build a Vocabulary from them directly"
                )
    return decode_text(pieces, replacements, byte_fallback)


def _drops_leading_space(step: dict[str, Any]) -> bool:
    if step["type"] == "Metaspace":
        return step.get("prepend_scheme") != "never"
    return bool(step["type"] == "Strip" and step["content"] == " " and step["start"])


def _state(component: Any) -> dict[str, Any]:
    try:
        return dict(json.loads(component.__getstate__()))
    except Exception as error:
        raise VocabularyError(f"cannot read the tokenizer's custom {type(component).__name__}: {error}") from error


def _flatten(step: dict[str, Any], key: str) -> list[dict[str, Any]]:
    return [leaf for child in step[key] for leaf in _flatten(child, key)] if key in step else [step]
