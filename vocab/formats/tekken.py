"""Mistral's tekken files: special tokens first, then byte strings by rank."""

from base64 import b64decode
from functools import cache
from pathlib import Path
from typing import Any

from ..configs import apply_configs
from ..errors import VocabularyError, require
from ..model_files import ModelFiles, read_json
from ..prompt_rule import PromptRule
from ..table import Encode, TokenTable, with_markers
from ..vocabulary import MAX_SIZE


def read_file(path: Path, files: ModelFiles) -> TokenTable:
    # mistral-common's reader takes no byte-order mark, and builds an encoder that most callers never use.
    content = read_json(path)
    try:
        config = content["config"]
        size, special_count = config["default_vocab_size"], config["default_num_special_tokens"]
        if not 0 <= special_count <= size <= min(MAX_SIZE, special_count + len(content["vocab"])):
            raise ValueError(f"it declares {size} tokens, but lists {special_count} + {len(content['vocab'])}")
        entries = content["vocab"][: size - special_count]
        if [entry["rank"] for entry in entries] != list(range(len(entries))):
            raise ValueError("its ranks do not count up from 0")
        ranked = [b64decode(entry["token_bytes"], validate=True) for entry in entries]
        named = {token["rank"]: token["token_str"] for token in content.get("special_tokens") or _unlisted_names()}
        special = [str.encode(named.get(i, f"<SPECIAL_{i}>")) for i in range(special_count)]
    except (KeyError, TypeError, ValueError) as error:
        raise VocabularyError(f"{path} is not a valid tekken file: {error!r}") from error
    return apply_configs(_table(special, ranked, _encoder(config.get("pattern"), ranked, special_count)), files)


def read_tekkenizer(tekkenizer: Any) -> TokenTable:
    count = tekkenizer.num_special_tokens
    special = [tekkenizer.id_to_piece(i).encode() for i in range(count)]
    ranked = list(map(tekkenizer.id_to_byte_piece, range(count, tekkenizer.n_words)))
    return _table(special, ranked, lambda text: tekkenizer.encode(text, bos=False, eos=False))


def _table(special: list[bytes], ranked: list[bytes], encode: Encode) -> TokenTable:
    table = TokenTable(special + ranked, "tekken", set(range(len(special))))
    named = table.spellings(table.special_ids)
    table.add_eos(named.get("</s>"), "the tekken tokenizer")
    if (bos := named.get("<s>")) is not None:
        table.prompt_rule = PromptRule(bos, (bos,), origin="the tekken tokenizer")
    table.encode = with_markers(encode, named)
    return table


def _unlisted_names() -> Any:
    """Older files do not list their special tokens; mistral-common knows them."""
    return require("mistral_common.tokens.tokenizers.tekken", "mistral").Tekkenizer.DEPRECATED_SPECIAL_TOKENS


def _encoder(pattern: str, ranked: list[bytes], first_id: int) -> Encode:
    @cache
    def encoding() -> Any:
        ranks = {token: i for i, token in enumerate(ranked, first_id)}
        tiktoken = require("tiktoken", "mistral")
        return tiktoken.Encoding("tekken", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})

    return lambda text: encoding().encode_ordinary(text)
