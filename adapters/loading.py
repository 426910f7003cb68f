"""`load_vocabulary`: find the loader for a source, and reuse its work."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any

from vocabridge.errors import VocabularyError
from vocabridge.registry import Registry
from vocabridge.vocab.formats import tokenizer_json
from vocabridge.vocab.model_files import ModelFiles
from vocabridge.vocab.table import TokenTable, read_once
from vocabridge.vocab.vocabulary import TokenIds, Vocabulary, as_ids

# A loader is named after the package whose objects it reads, so it is found without importing the others.
LOADERS = Registry(
    "vocabridge.loaders",
    {
        "tokenizers": "vocabridge.vocab.formats.tokenizer_json:load",
        "transformers": "vocabridge.vocab.formats.transformers:load",
    },
    VocabularyError,
)


def load_vocabulary(source: Any, eos_ids: TokenIds | None = None, size: int | None = None) -> Vocabulary:
    """Read a tokenizer object, a tokenizer file, a model folder or a Hugging Face model name.

    The EOS set and the logits' width come from the tokenizer and the model's configs, unless `eos_ids` or
    `size` overrides them. An unchanged source gives the same object again.
    """
    eos = None if eos_ids is None else as_ids(eos_ids, "eos_ids")
    table = _load_table(source)
    if isinstance(table, TokenTable):
        return _vocabulary(table, eos, size)
    if eos is None and size is None:
        return table
    return Vocabulary(
        table.tokens,
        dict(zip(table.eos_ids, table.eos_origins, strict=True)) if eos is None else eos,
        table.special_ids,
        table.size if size is None else size,
        fallback_ids=table.fallback_ids,
        encoding=table.encoding,
    )


_vocabulary = lru_cache(maxsize=8)(TokenTable.vocabulary)


def _load_table(source: Any) -> TokenTable | Vocabulary:
    if isinstance(source, Vocabulary):
        return source
    if isinstance(source, str | os.PathLike):
        return _load_location(source)
    for cls in type(source).__mro__:
        package = cls.__module__.partition(".")[0]
        if package in LOADERS and (table := LOADERS[package](source)) is not None:
            return table  # type: ignore[no-any-return]
    raise VocabularyError(
        f"cannot read a vocabulary from a {type(source).__name__}; pass a tokenizer from one of "
        f"{sorted(LOADERS)}, a tokenizer file, a model folder or a model name"
    )


def _load_location(location: str | os.PathLike[str]) -> TokenTable:
    path = Path(location).expanduser().absolute()
    if path.exists():
        folder = path if path.is_dir() else path.parent
        stats = {file: file.stat() for file in (path, *folder.glob("*.json")) if file.exists()}
        return read_once(_read_path, path, frozenset((f, s.st_mtime_ns, s.st_size) for f, s in stats.items()))
    if not isinstance(location, str) or location.startswith(("/", ".", "~")) or path.suffix == ".json":
        raise VocabularyError(f"{location} does not exist; pass a tokenizer file, a model folder or a model name")
    return read_once(_read_model, ModelFiles(location), None)


def _read_path(path: Path) -> TokenTable:
    if path.is_dir():
        return _read_model(ModelFiles(path))
    return tokenizer_json.load_file(path, ModelFiles(path.parent))


def _read_model(files: ModelFiles) -> TokenTable:
    if path := files.find("tokenizer.json"):
        return tokenizer_json.load_file(path, files)
    raise VocabularyError(f"found no tokenizer.json in {files.location}; pass the loaded tokenizer instead")
