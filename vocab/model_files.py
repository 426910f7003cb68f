"""The files of a model, in a folder or on the Hugging Face Hub."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .errors import VocabularyError, require


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise VocabularyError(f"cannot read {path}: {error}") from error


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path))
    except ValueError as error:
        raise VocabularyError(f"{path} is not valid JSON: {error}") from error
    if not isinstance(content, dict):
        raise VocabularyError(f"{path} must hold a JSON object, not a {type(content).__name__}")
    return content


@dataclass(frozen=True)
class ModelFiles:
    """A folder, or a model name whose files are downloaded one by one as they are asked for."""

    location: Path | str
    revision: str | None = None
    offline: bool = False
    optional: bool = False  # a model that the Hub does not have counts as having no files

    def find(self, name: str) -> Path | None:
        """The file, or None if the model has none that can be reached."""
        if isinstance(self.location, Path):
            path = self.location / name
            return path if path.is_file() else None
        hub = require("huggingface_hub", "tokenizers")
        try:
            return Path(hub.hf_hub_download(self.location, name, revision=self.revision, local_files_only=self.offline))
        except hub.errors.EntryNotFoundError:
            return None
        except Exception as error:
            if self.optional and isinstance(error, hub.errors.RepositoryNotFoundError | ValueError):
                return None
            raise VocabularyError(
                f"{self.location!r} is not a file or folder, and cannot be fetched as a model name: {error}"
            ) from error

    def config(self, name: str) -> dict[str, Any]:
        """A JSON file's content, empty if there is no such file."""
        path = self.find(name)
        return read_json(path) if path else {}
