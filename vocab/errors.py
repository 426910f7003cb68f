"""The root of the error hierarchy, kept here so that this package needs nothing from the adapters."""

import importlib
from types import ModuleType

# Rust panics derive from BaseException, so code that contains them catches that and lets only these through.
INTERRUPTS = (KeyboardInterrupt, SystemExit)


class Error(Exception):
    """Base class of everything that vocabridge raises."""


class VocabularyError(Error):
    """A tokenizer cannot be read, or contradicts itself."""


class MissingExtra(Error, ImportError):
    """An optional dependency is not installed."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f"cannot import {module} ({error}); install vocabridge with its extra: vocabridge[{extra}]"
        ) from error
