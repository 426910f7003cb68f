"""Formatron on current Pydantic. Once this is imported, Formatron's own modules import too."""

import typing
from unittest import mock

from vocabridge.vocab.errors import require

# Formatron reads the standard typing module through `pydantic.typing`, which no longer exports its names.
with mock.patch.object(require("pydantic", "formatron"), "typing", typing, create=True):
    require("formatron.formatter", "formatron")
    from vocabridge.formatron.builder import FormatterBuilder

__all__ = ["FormatterBuilder"]
