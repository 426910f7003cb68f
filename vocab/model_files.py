"""The files of a model, in a folder or on the Hugging Face Hub."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from io import BufferedReader
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

from .errors import Error, VocabularyError, require

LFS_POINTER = "version https://git-lfs"
LFS_ADVICE = "is a Git LFS pointer, not the file itself; run `git lfs pull`"

_HUB_TIMEOUT = 5  # seconds
_USUAL_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")  # any of which shows where the cache is


def read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise VocabularyError(f"cannot read {path}: {error}") from error
    if text.startswith(LFS_POINTER):
        raise VocabularyError(f"{path} {LFS_ADVICE}")
    return text


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise VocabularyError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise VocabularyError(f"{path} must hold a JSON object, not a {type(content).__name__}")
    return content


def stamp(path: Path) -> object:
    """A value that changes when a file, or one that may be read along with it, does."""
    folder = path if path.is_dir() else path.parent
    companions = (file for pattern in ("*.json", "*.jinja", "merges.txt") for file in folder.glob(pattern))
    files = [*folder.glob("*"), *folder.glob("*/*.jinja")] if path.is_dir() else [path, *companions]
    stats = {file: file.stat() for file in files if file.is_file()}
    return frozenset(files), frozenset((file, stat.st_mtime_ns, stat.st_size) for file, stat in stats.items())


def _existing(path: Path) -> Path | None:
    if path.is_symlink() and not path.exists():
        raise VocabularyError(f"{path} is a link to a file that is gone, as in a damaged cache; download it again")
    return path if path.is_file() else None


@dataclass(frozen=True)
class ModelFiles:
    """A model's folder."""

    location: Path | str

    def find(self, name: str) -> Path | None:
        """The file, or None if the model has none that can be reached."""
        return _existing(Path(self.location, name))

    def names(self) -> list[str]:
        return sorted(path.name for path in Path(self.location).iterdir())

    def open(self, name: str) -> BinaryIO:
        """Read the start of a large file, without fetching all of it."""
        return Path(self.location, name).open("rb")

    def config(self, name: str) -> dict[str, Any]:
        """A JSON file's content, empty if there is no such file."""
        path = self.find(name)
        return read_json(path) if path else {}


@dataclass(frozen=True)
class HubFiles(ModelFiles):
    """A model name, whose files are downloaded one by one as they are asked for."""

    revision: str | None = None
    cache_dir: Path | None = None
    offline: bool = False
    already_loaded: bool = False  # its tokenizer is: the cache is current, and the Hub may not know the name

    def find(self, name: str) -> Path | None:
        options = {"revision": self.revision, "cache_dir": self.cache_dir}
        with self._hub() as hub:
            try:
                if self.already_loaded and (cached := hub.try_to_load_from_cache(self.location, name, **options)):
                    return Path(cached) if isinstance(cached, str) else None  # else known not to exist
                return Path(hub.hf_hub_download(self.location, name, local_files_only=not self._online, **options))
            except hub.errors.EntryNotFoundError:
                cached = (hub.try_to_load_from_cache(self.location, each, **options) for each in _USUAL_FILES)
                neighbour = next((each for each in cached if isinstance(each, str)), None)
                return _existing(Path(neighbour).parent / name) if neighbour else None
            except (hub.errors.RepositoryNotFoundError, hub.errors.HFValidationError):
                if self.already_loaded:
                    return None
                raise

    def names(self) -> list[str]:
        with self._hub() as hub:
            if not self._online:
                raise ConnectionError("the Hub cannot be reached, and no tokenizer of that name is cached")
            return sorted(hub.list_repo_files(self.location, revision=self.revision))

    def open(self, name: str) -> BinaryIO:
        with self._hub() as hub:
            return BufferedReader(hub.HfFileSystem().open(f"{self.location}/{name}", revision=self.revision))

    @cached_property
    def _online(self) -> bool:
        """Asked once and briefly, since a download retries each file for a long time."""
        if self.offline:
            return False
        hub = require("huggingface_hub", "tokenizers")
        url = hub.hf_hub_url(self.location, "config.json", revision=self.revision)
        try:
            hub.get_hf_file_metadata(url, timeout=_HUB_TIMEOUT)
        except Exception as error:  # the HTTP client, and so its errors, differ between releases
            return getattr(getattr(error, "response", None), "status_code", 500) < 500
        return True

    @contextmanager
    def _hub(self) -> Iterator[ModuleType]:
        try:
            yield require("huggingface_hub", "tokenizers")
        except Error:
            raise
        except Exception as error:
            raise VocabularyError(
                f"{self.location!r} is not a file or folder, and cannot be fetched as a model name: {error}"
            ) from error
