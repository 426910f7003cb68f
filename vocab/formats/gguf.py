"""GGUF files, read as llama.cpp reads them but without it."""

import codecs
import re
from collections.abc import Mapping
from itertools import compress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..configs import Config
from ..endings import FIM_ENDINGS, FIM_ROLES, FLINT_ENDINGS, PLAMO_EOS, SPELLINGS, endings, false_endings
from ..errors import VocabularyError
from ..model_files import ModelFiles
from ..pieces import METASPACE, WORDPIECE_REFUSAL, decode_byte_level, decode_text
from ..prompt_rule import PromptRule
from ..table import TokenTable
from .gguf_header import read_metadata

_PREFIX = "tokenizer.ggml."
_TEMPLATE = "tokenizer.chat_template"
_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED, _UNUSED, _BYTE = range(1, 7)

_ENCODINGS = {
    **dict.fromkeys(("gpt2", "whitespace"), "byte-level"),
    **dict.fromkeys(("llama", "t5", "gemma4"), "sentencepiece"),
    **dict.fromkeys(("plamo2", "plamo3"), "plain"),
    "rwkv": "rwkv",
}
_BPE_ENCODINGS = {
    **dict.fromkeys(("gemma4", "granite-embed-multi-311m", "mmbert", "sarvam-moe", "domyn-small"), "sentencepiece"),
    "soprano": "plain",
}

# What llama.cpp assumes, by tokenizer model or pre-tokenizer, where a file does not say.
_DEFAULT_BOS = {"llama": 1, "gpt2": 11, "whitespace": 11, "plamo2": 1, "plamo3": 1}
_DEFAULT_EOS = {"llama": 2, "gpt2": 11, "whitespace": 11, "plamo2": 2, "plamo3": 2, "t5": 1}
_NO_DEFAULT_BOS = ("chatglm-bpe", "glm4", "glm5", "inkling2")
_ADDS_BOS = (
    *("llama3", "llama-v3", "llama-bpe", "falcon3", "falcon-h1", "midm-2.0", "jina-v5-nano", "lfm2"),
    *("tekken", "pixtral", "tekken-num3", "chameleon", "nemotron-3.5-embed"),
)
_ALWAYS_ADDS_BOS = ("gemma4", "granite-embed-multi-311m")

# Converters invent these for IDs that have no token, and llama.cpp prints the markers of gpt-oss as if they were text.
_NOT_TEXT = re.compile(rb"\[(PAD|EMPTY_)\d+\]|<\|(channel|message|start|constrain|end)\|>")


def read_file(path: Path, files: ModelFiles) -> TokenTable:
    """Config files beside a GGUF are ignored, since llama.cpp does not read them."""
    with path.open("rb") as file:
        return read_stream(file)


def read_stream(file: BinaryIO) -> TokenTable:
    metadata = read_metadata(file, arrays=(_PREFIX + "tokens", _PREFIX + "token_type"))
    config = _tokenizer_config(metadata)
    encoding = encoding_of(metadata)
    raw = config.get("tokens", list)
    if not raw:
        raise VocabularyError("the GGUF file holds no tokens")
    kinds = config.get("token_type", np.ndarray)
    kinds = np.full(len(raw), _NORMAL) if kinds is None else kinds[: len(raw)]
    if len(kinds) < len(raw):
        raise VocabularyError(f"the GGUF file is damaged: it has {len(raw)} tokens but {len(kinds)} token types")
    try:
        pieces = list(map(bytes.decode, raw))
    except UnicodeDecodeError as error:
        raise VocabularyError(f"the GGUF file is damaged: the token {error.object!r:.80} is not UTF-8") from None

    table = _decode(pieces, kinds, encoding)
    named = {pieces[i]: i for i in compress(range(len(pieces)), map(SPELLINGS.__contains__, pieces))}
    _add_endings(table, config, named)
    # A token that turned out to be special keeps its spelling, as in llama.cpp; RWKV's are escaped all the same.
    if encoding != "rwkv":
        for token_id in table.special_ids:
            table.tokens[token_id] = raw[token_id]
    table.prompt_rule = _prompt_rule(table, config)
    return complete(table, metadata, np.flatnonzero(kinds == _USER_DEFINED).tolist())


def encoding_of(metadata: Mapping[str, Any]) -> str:
    config = _tokenizer_config(metadata)
    model = config.get("model", str)
    if model in (None, "none", "no_vocab"):
        raise VocabularyError("the GGUF file holds no tokenizer; for a split model, pass its first part")
    if model == "bert":
        raise VocabularyError(WORDPIECE_REFUSAL)
    if model not in _ENCODINGS:
        raise VocabularyError(f"the GGUF tokenizer model {model!r} is not supported; those are {sorted(_ENCODINGS)}")
    encoding = _ENCODINGS[model]
    return _BPE_ENCODINGS.get(config.get("pre", str), encoding) if encoding == "byte-level" else encoding


def complete(table: TokenTable, metadata: Mapping[str, Any], user_defined: list[int]) -> TokenTable:
    """What a file and a loaded model share. The latter gives its metadata as strings."""
    config = _tokenizer_config(metadata)
    roles = (str(config.values.get(f"{role}_token_id")) for role in ("bos", "unknown", "padding", "seperator", "mask"))
    table.add_special_roles(int(value) for value in roles if value.isdecimal())
    table.add_special(i for i in user_defined if _NOT_TEXT.fullmatch(table.tokens[i]))
    table.size = len(table.tokens)
    adds_space = config.values.get("add_space_prefix", config.get("model", str) == "llama")
    table.drops_leading_space = str(adds_space).lower() == "true"
    table.templates = {
        key[len(_TEMPLATE) + 1 :] or "default": str(text)
        for key, text in metadata.items()
        if key == _TEMPLATE or key.startswith(_TEMPLATE + ".")
    }
    table.name_for_templates(table.prompt_rule.bos_id, next(iter(table.eos), None))
    return table


def _tokenizer_config(metadata: Mapping[str, Any]) -> Config:
    values = {key.removeprefix(_PREFIX): value for key, value in metadata.items() if key.startswith(_PREFIX)}
    return Config(values, "the GGUF metadata")


def _decode(pieces: list[str], kinds: Any, encoding: str) -> TokenTable:
    """Only normal tokens follow the encoding; the others are their own spelling, one byte, or nothing."""
    if encoding == "byte-level":
        # llama.cpp prints "[UNK_BYTE_0x…]" for a normal token outside the alphabet, which no grammar asked for.
        table = decode_byte_level(pieces, foreign_is_special=True)
        table.special_ids = {i for i in table.special_ids if kinds[i] == _NORMAL}
    elif encoding == "rwkv":
        table = TokenTable([_unescape(piece) for piece in pieces], encoding)
    else:
        table = decode_text(pieces, [METASPACE] * (encoding == "sentencepiece"))
    for token_id in np.flatnonzero(kinds != _NORMAL).tolist():
        piece, kind = pieces[token_id], kinds[token_id]
        if kind == _BYTE:
            if not re.fullmatch("<0x[0-9A-Fa-f]{2}>", piece):
                raise VocabularyError(f"the GGUF file is damaged: its byte token {token_id} is spelled {piece!r}")
            table.tokens[token_id] = bytes.fromhex(piece[3:5])
            table.fallback_ids.add(token_id)
        else:
            table.tokens[token_id] = piece.encode() if kind in (_UNKNOWN, _CONTROL, _USER_DEFINED) else b""
    table.add_special(np.flatnonzero((kinds == _UNKNOWN) | (kinds == _CONTROL)).tolist())
    return table


def _unescape(piece: str) -> bytes:
    """RWKV pieces are the inside of a Python bytes literal."""
    return codecs.decode(piece.encode(), "unicode_escape").encode("latin-1")


def _add_endings(table: TokenTable, config: Config, named: dict[str, int]) -> None:
    """Find the tokens that end a generation in llama.cpp, and those that it hides for their spelling."""
    if (eos := _role_id(table, config, "eos")) is not None:
        table.add_eos(eos, f"{_PREFIX}eos_token_id")
    elif table.holds(eos := _DEFAULT_EOS.get(config.get("model", str))):
        table.add_eos(eos, "llama.cpp's default")
    for role in ("eot", "eom", *FIM_ENDINGS):
        table.add_eos(_role_id(table, config, role), f"{_PREFIX}{role}_token_id")

    if named.get(PLAMO_EOS) not in table.eos:  # it says something about </s> only where it is an EOS
        named.pop(PLAMO_EOS, None)
    spelled = endings(named) + [each for each in FLINT_ENDINGS if each in named and config.get("pre", str) == "flint"]
    for roles, spellings in FIM_ROLES.items():
        if all(_role_id(table, config, role) is None for role in roles):
            found = [spelling for spelling in spellings if spelling in named]
            table.add_special(map(named.get, found))
            # Among several, llama.cpp takes whichever its hash table yields first, so none can be relied on.
            if roles[0] in FIM_ENDINGS and len(found) == 1:
                spelled += found
    table.add_special(map(named.get, spelled))
    table.add_eos([named[spelling] for spelling in spelled], "llama.cpp's rule for this spelling")
    for spelling in false_endings(named):
        table.eos.pop(named.get(spelling, -1), None)


def _prompt_rule(table: TokenTable, config: Config) -> PromptRule:
    model, pre = config.get("model", str), config.get("pre", str)
    if (bos := _role_id(table, config, "bos")) is None and pre not in _NO_DEFAULT_BOS:
        bos = _DEFAULT_BOS[model] if table.holds(_DEFAULT_BOS.get(model)) else None
    add_bos, add_eos = config.get("add_bos_token", bool), config.get("add_eos_token", bool)
    origin = f"{_PREFIX}add_bos_token"
    if add_bos is None or (not add_bos and {model, pre}.intersection(_ALWAYS_ADDS_BOS)):
        add_bos = model in ("llama", "gemma4") or pre in _ADDS_BOS + _ALWAYS_ADDS_BOS
        origin = "llama.cpp's default for this tokenizer"
    add_eos = model == "t5" if add_eos is None else add_eos
    prefix = (bos,) if add_bos and bos is not None else ()
    return PromptRule(bos, prefix, tuple(table.eos)[:add_eos], origin)


def _role_id(table: TokenTable, config: Config, role: str) -> int | None:
    token_id: int = config.get(f"{role}_token_id", int)
    return token_id if table.holds(token_id) else None
