"""`load_vocabulary`: find the loader for a source, and reuse its work."""

import os
from pathlib import Path
from typing import Any

from vocabridge.errors import Error, VocabularyError
from vocabridge.vocab.cache import Cache
from vocabridge.vocab.model_files import HubFiles, ModelFiles, stamp
from vocabridge.vocab.registry import Registry
from vocabridge.vocab.table import TokenTable, read_once
from vocabridge.vocab.vocabulary import TokenIds, Vocabulary, as_ids

# A loader is named after the package whose objects it reads, so it is found without importing the others.
LOADERS = Registry(
    "vocabridge.loaders",
    {
        "exllamav2": "vocabridge.loaders.exllama:load_v2",
        "exllamav3": "vocabridge.loaders.exllama:load_v3",
        "llama_cpp": "vocabridge.loaders.llamacpp:load",
        "llama_models": "vocabridge.loaders.llama_models:load",
        "mistral_common": "vocabridge.loaders.mistral:load",
        "mlx_lm": "vocabridge.loaders.mlx:load",
        "rwkv": "vocabridge.vocab.formats.rwkv:load",
        "sentencepiece": "vocabridge.vocab.formats.sentencepiece:load",
        "tiktoken": "vocabridge.vocab.formats.tiktoken:load",
        "tokenizers": "vocabridge.vocab.formats.tokenizer_json:load",
        "transformers": "vocabridge.loaders.transformers:load",
        "vllm": "vocabridge.loaders.vllm:load",
    },
    VocabularyError,
)
# These are offered each file or folder that the built-in formats cannot read.
FILE_LOADERS = Registry("vocabridge.file_loaders", {}, VocabularyError)

_VOCABULARIES = Cache(is_costly=True, most=8)
_FILE_SUFFIXES = (".json", ".gguf", ".model", ".tiktoken", ".txt")


def load_vocabulary(source: Any, eos_ids: TokenIds | None = None, size: int | None = None) -> Vocabulary:
    """Read an engine's tokenizer, model or config, a tokenizer file, a model folder or a Hugging Face model name.

    The EOS set and the logits' width come from the tokenizer and the model's configs, unless `eos_ids` or
    `size` overrides them. An unchanged source gives the same object again.
    """
    if isinstance(source, Vocabulary) and eos_ids is None and size is None:
        return source
    table, eos = load_table(source), None if eos_ids is None else as_ids(eos_ids, "eos_ids")
    return _VOCABULARIES.get((table, eos, size), lambda: table.vocabulary(eos, size), table.bytes_held)


def load_table(source: Any) -> TokenTable:
    """All that the source's loader found out. The table is shared, so it must not be edited."""
    if isinstance(source, Vocabulary):
        return _as_table(source)
    if isinstance(source, str | os.PathLike):
        return _load_location(source)
    for package in dict.fromkeys(cls.__module__.partition(".")[0] for cls in type(source).__mro__):
        if package in LOADERS and (table := _ask(LOADERS, package, source)):
            return table
    raise VocabularyError(
        f"cannot read a vocabulary from a {type(source).__name__}; pass a tokenizer from one of "
        f"{sorted(LOADERS)}, a tokenizer file, a model folder or a model name"
    )


def _ask(loaders: Registry, name: str, source: Any) -> TokenTable | None:
    try:
        found = loaders[name](source)
        if not isinstance(found, Vocabulary | TokenTable | None):
            raise TypeError(f"it returned a {type(found).__name__}, not a Vocabulary or None")
    except Error:
        raise
    except Exception as error:
        raise VocabularyError(f"the loader {name!r} failed on a {type(source).__name__}: {error!r}") from error
    return _as_table(found) if isinstance(found, Vocabulary) else found


def _as_table(vocab: Vocabulary) -> TokenTable:
    return TokenTable(
        list(vocab.tokens),
        vocab.encoding,
        set(vocab.special_ids),
        set(vocab.fallback_ids),
        dict(zip(vocab.eos_ids, vocab.eos_origins, strict=True)),
        vocab.size,
        prompt_rule=vocab.prompt_rule,
        drops_leading_space=vocab.drops_leading_space,
    )


def _load_location(location: str | os.PathLike[str]) -> TokenTable:
    path = Path(os.path.expanduser(location)).absolute()
    if location and os.path.exists(path):
        try:
            return read_once(_read_path, path, stamp(path))
        except OSError as error:
            raise VocabularyError(f"cannot read {path}: {error}") from error
    if not isinstance(location, str) or not location[:1].isalnum() or path.suffix in _FILE_SUFFIXES:
        raise VocabularyError(
            f"{location or 'an empty path'} does not exist; pass a tokenizer file, a model folder or a model name"
        )
    return read_once(_read_name, location, None)


def _read_name(name: str) -> TokenTable:
    from vocabridge.vocab.formats.detect import read_model  # the formats are a large part of the start-up time

    return read_model(HubFiles(name))


def _read_path(path: Path) -> TokenTable:
    from vocabridge.vocab.formats.detect import read_file, read_model

    try:
        return read_model(ModelFiles(path)) if path.is_dir() else read_file(path, ModelFiles(path.parent))
    except VocabularyError as refusal:
        causes = [str(refusal)]
        for name in FILE_LOADERS:
            try:
                if table := _ask(FILE_LOADERS, name, path):
                    return table
            except Error as error:
                causes.append(str(error))
        raise VocabularyError("; also, ".join(causes)) from refusal
