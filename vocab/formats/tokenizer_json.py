"""Hugging Face's `tokenizers` library and its tokenizer.json files."""

import json
import re
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ..configs import apply_configs
from ..errors import INTERRUPTS, VocabularyError, require
from ..model_files import ModelFiles, read_text
from ..pieces import METASPACE, WORDPIECE_REFUSAL, decode_byte_level, decode_text
from ..prompt_rule import TEXT, PromptRule
from ..table import Encode, TokenTable, read_once
from .tokenizer_versions import as_version_1

# These only join pieces or trim the ends of a whole text, so they leave each token's bytes alone.
_NEUTRAL_DECODERS = ("Fuse", "Strip")
_VERSION_2 = re.compile(r'"version"\s*:\s*"2\.')
_TIMESTAMP = re.compile(r"<\|\d+\.\d\d\|>")
_POST_PROCESSOR = "the tokenizer's post-processor"


class _Settings(NamedTuple):
    model: dict[str, Any]
    steps: list[dict[str, Any]]  # that turn pieces into bytes
    pad_id: int | None
    prompt_rule: PromptRule
    encode: Encode


def load(tokenizer: Any) -> TokenTable | None:
    tokenizer = getattr(tokenizer, "_tokenizer", tokenizer)  # ByteLevelBPETokenizer and its kin are wrappers
    if not hasattr(tokenizer, "get_added_tokens_decoder") and not hasattr(tokenizer, "compile"):
        return None
    return read_once(read_tokenizer, tokenizer, fingerprint(tokenizer))


def read_file(path: Path, files: ModelFiles) -> TokenTable:
    tokenizers = require("tokenizers", "tokenizers")
    text = read_text(path)
    try:
        if tokenizers.__version__.startswith("0.") and _VERSION_2.search(text):
            text = json.dumps(as_version_1(json.loads(text)))
        tokenizer = _compiled(tokenizers.Tokenizer.from_str(text))
    except INTERRUPTS:
        raise
    except BaseException as error:  # the library raises nothing more specific, and panics on some merges
        raise VocabularyError(f"{path} is not a valid tokenizer.json: {error}") from error
    return apply_configs(read_tokenizer(tokenizer), files, tokenizer.token_to_id)


def read_tokenizer(tokenizer: Any) -> TokenTable:
    """The tokens of a `tokenizers.Tokenizer` of any release, which itself knows of no EOS."""
    if _is_imitation(tokenizer):
        tokenizer = require("tokenizers", "tokenizers").Tokenizer.from_str(tokenizer.to_str())
    tokenizer = _compiled(tokenizer)
    settings = _live_settings(tokenizer) if hasattr(tokenizer, "model") else _saved_settings(tokenizer)
    model = settings.model
    if model["type"] == "WordPiece" or model.get("continuing_subword_prefix"):
        raise VocabularyError(WORDPIECE_REFUSAL)
    table = _decode(_pieces(tokenizer), settings.steps, bool(model.get("byte_fallback")))
    table.drops_leading_space = any(map(_drops_leading_space, settings.steps))

    is_whisper = tokenizer.token_to_id("<|notimestamps|>") is not None  # which decodes its timestamps to nothing
    for token_id, token in tokenizer.get_added_tokens_decoder().items():
        if token.special or getattr(token, "control", False) or (is_whisper and _TIMESTAMP.fullmatch(token.content)):
            table.add_special([token_id])
    unknown = model.get("unk_token")
    table.add_special([model.get("unk_id"), unknown and tokenizer.token_to_id(unknown), settings.pad_id])
    table.prompt_rule, table.encode = settings.prompt_rule, settings.encode
    return table


def fingerprint(tokenizer: Any) -> object:
    """A value that changes when a live tokenizer is edited. It is cheap wherever the library allows."""
    if hasattr(tokenizer, "compile"):
        return hash(tokenizer.to_str())
    added = tokenizer.get_added_tokens_decoder()
    special = tuple(token_id for token_id, token in added.items() if token.special)
    has_steps = hasattr(tokenizer, "model") and not _is_imitation(tokenizer)
    steps = (str(_declared_steps(tokenizer)), repr(tokenizer.post_processor)) if has_steps else None
    return tokenizer.get_vocab_size(with_added_tokens=False), len(added), special, steps


def _compiled(tokenizer: Any) -> Any:
    """From 1.0 on, a `Tokenizer` is a builder, and only its compiled form knows its tokens."""
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def _is_imitation(tokenizer: Any) -> bool:
    """fastokens puts its own class inside transformers' tokenizers. It shows its settings only as JSON."""
    return type(tokenizer).__module__.startswith("fastokens")


def _live_settings(tokenizer: Any) -> _Settings:
    model = tokenizer.model
    kind, names = type(model).__name__, ("continuing_subword_prefix", "byte_fallback", "unk_token")
    # Unigram shows its settings only by serialising itself, which is slow for a large BPE.
    fields = _state(model) if kind == "Unigram" else {name: getattr(model, name, None) for name in names}
    pad_id = (tokenizer.padding or {}).get("pad_id")
    return _Settings(
        fields | {"type": kind}, _declared_steps(tokenizer), pad_id, _prompt_rule(tokenizer), _encoder(tokenizer)
    )


def _saved_settings(compiled: Any) -> _Settings:
    """A compiled tokenizer shows its settings only as the JSON that it is pickled to."""
    saved = as_version_1(json.loads(compiled.__reduce__()[1][0]))
    around: list[int] = []
    for part in saved["post_processor"]["single"] if saved["post_processor"] else ():
        special = part.get("SpecialToken")
        around += saved["post_processor"]["special_tokens"][special["id"]]["ids"] if special else [TEXT]
    return _Settings(
        saved["model"],
        _byte_steps(saved["decoder"], saved["pre_tokenizer"]),
        (saved["padding"] or {}).get("pad_id"),
        PromptRule.around(around, _POST_PROCESSOR) if around else PromptRule(),
        lambda text: list(compiled.encode(text, add_special_tokens=False, padding=None, truncation=None).ids),
    )


def _prompt_rule(tokenizer: Any) -> PromptRule:
    if tokenizer.post_processor is None:
        return PromptRule()
    text = require("tokenizers", "tokenizers").Encoding()
    text.pad(1, pad_id=TEXT)
    return PromptRule.around(tokenizer.post_processor.process(text).ids, _POST_PROCESSOR)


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
    count = tokenizer.get_vocab_size(with_added_tokens=False)
    pieces = list(map(tokenizer.id_to_token, range(count)))
    # A gap means that some IDs lie past the count; only then is the slow `get_vocab` needed.
    later_ids = tokenizer.get_vocab().values() if None in pieces else tokenizer.get_added_tokens_decoder()
    pieces += map(tokenizer.id_to_token, range(count, max(later_ids, default=0) + 1))
    while pieces and pieces[-1] is None:
        pieces.pop()
    return [piece or "" for piece in pieces]


def _declared_steps(tokenizer: Any) -> list[dict[str, Any]]:
    if tokenizer.decoder is not None:
        return _byte_steps(_state(tokenizer.decoder), None)
    return _byte_steps(None, None if tokenizer.pre_tokenizer is None else _state(tokenizer.pre_tokenizer))


def _byte_steps(decoder: dict[str, Any] | None, pre_tokenizer: dict[str, Any] | None) -> list[dict[str, Any]]:
    if decoder:
        return _flatten(decoder, "decoders")
    # With no decoder, the step that wrote the pieces says how to read them.
    steps = _flatten(pre_tokenizer, "pretokenizers") if pre_tokenizer else []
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
