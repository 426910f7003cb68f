"""Find a model's tokenizer file, and tell its format from its content."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import VocabularyError
from ..model_files import LFS_ADVICE, LFS_POINTER, ModelFiles, read_text
from ..pieces import WORDPIECE_REFUSAL
from ..table import TokenTable
from . import gguf, rwkv, sentencepiece, tekken, tiktoken, tokenizer_json, vocab_json

Reader = Callable[[Path, ModelFiles], TokenTable]

_USUAL_NAMES = ("tokenizer.json", "tekken.json", "tokenizer.model", "spiece.model", "tiktoken.model", "vocab.json")
_OTHER_NAMES = re.compile(r"tokenizer\.model\.v\w+|tekken.*\.json|.*\.tiktoken|rwkv_vocab.*\.txt|.*\.gguf")
_HOLDS_NO_TOKENIZER = re.compile(r"mmproj.*\.gguf|-(?!00001)\d{5}-of-\d{5}\.gguf")

_TEXT_START = rb"(\xef\xbb\xbf)?[ \t\r\n]*"
_SIGNATURES: dict[bytes, Reader] = {
    rb"GGUF": gguf.read_file,
    _TEXT_START + rb"\d+ b?['\"]": rwkv.read_file,
    _TEXT_START + rb"[A-Za-z0-9+/]+=* \d+\s": tiktoken.read_file,
    rb"\n[^\0]\n": sentencepiece.read_file,
}


def read_model(files: ModelFiles) -> TokenTable:
    for name in _USUAL_NAMES:
        if path := files.find(name):
            if name == "spiece.model" and "pegasus" in str(files.config("config.json").get("model_type")):
                raise _renumbered(files, name)
            return read_file(path, files)
    names = files.names()
    found = [name for name in names if _OTHER_NAMES.fullmatch(name) and not _HOLDS_NO_TOKENIZER.search(name)]
    if len(found) > 1:
        raise VocabularyError(f"{files.location} holds several tokenizers, {found[:8]}; pass one of those files")
    for name in found:
        if name.endswith(".gguf") and not isinstance(files.location, Path):
            with _naming(f"{files.location}/{name}"), files.open(name) as file:
                return gguf.read_stream(file)
        if path := files.find(name):
            return read_file(path, files)
    if "sentencepiece.bpe.model" in names:
        raise _renumbered(files, "sentencepiece.bpe.model")
    if "vocab.txt" in names:
        raise VocabularyError(f"{files.location}/vocab.txt: {WORDPIECE_REFUSAL}")
    raise VocabularyError(f"found no tokenizer in {files.location}: no GGUF file, and none of {list(_USUAL_NAMES)}")


def read_file(path: Path, files: ModelFiles) -> TokenTable:
    with _naming(str(path)):
        return _reader(path)(path, files)


def _reader(path: Path) -> Reader:
    if not path.is_file():
        raise VocabularyError(f"{path} is not a regular file")
    with path.open("rb") as file:
        start = file.read(4096)
    if not start:
        raise VocabularyError(f"{path} is empty")
    if start.startswith(LFS_POINTER.encode()):
        raise VocabularyError(f"{path} {LFS_ADVICE}")
    if re.match(_TEXT_START + rb"\{[ \t\r\n]*[\"}]", start):
        if path.name.endswith("vocab.json"):
            return vocab_json.read_file
        return tekken.read_file if '"default_num_special_tokens"' in read_text(path) else tokenizer_json.read_file
    for signature, reader in _SIGNATURES.items():
        if re.match(signature, start):
            return reader
    if path.name == "vocab.txt":
        raise VocabularyError(WORDPIECE_REFUSAL)
    raise VocabularyError(
        f"{path} is not a tokenizer.json, GGUF, SentencePiece, tekken, tiktoken or RWKV file: "
        f"it starts with {start[:24]!r}"
    )


def _renumbered(files: ModelFiles, name: str) -> VocabularyError:
    return VocabularyError(
        f"{files.location} has only {name}, whose pieces this kind of model renumbers; pass its loaded tokenizer"
    )


@contextmanager
def _naming(file: str) -> Iterator[None]:
    """Make sure that an error names the file."""
    try:
        yield
    except (VocabularyError, OSError, UnicodeError) as error:
        raise VocabularyError(str(error) if file in str(error) else f"{file}: {error}") from error
