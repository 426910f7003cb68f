"""Formatron on current Pydantic. Once this is imported, Formatron's own modules import too."""

import typing

from vocabridge.vocab.errors import require

# Formatron reads the standard typing module as `pydantic.typing`, which no longer exports its names.
_pydantic = vars(require("pydantic", "formatron"))
_own_typing = _pydantic.pop("typing", None)
_pydantic["typing"] = typing
try:
    require("formatron.formatter", "formatron")
    from vocabridge.formatron.builder import FormatterBuilder
    from vocabridge.formatron.created_schemas import remember_sources
finally:
    del _pydantic["typing"]
    if _own_typing:
        _pydantic["typing"] = _own_typing

remember_sources()

__all__ = ["FormatterBuilder"]
