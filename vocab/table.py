"""What a loader finds out about a tokenizer, before the caller's overrides."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from .vocabulary import TokenIds, Vocabulary, as_ids


@dataclass(eq=False)
class TokenTable:
    """A vocabulary in the making: unlike `Vocabulary`, it may still lack an EOS."""

    tokens: Sequence[bytes]
    encoding: str
    special_ids: set[int] = field(default_factory=set)
    fallback_ids: set[int] = field(default_factory=set)
    eos: dict[int, str] = field(default_factory=dict)  # each ID's origin, the primary EOS first
    size: int | None = None

    def add_eos(self, ids: TokenIds | None, origin: str) -> None:
        for eos_id in () if ids is None else as_ids(ids, f"the EOS in {origin}"):
            self.eos.setdefault(eos_id, origin)

    def add_special(self, ids: Iterable[int | None]) -> None:
        """Mark control tokens. Configs write None, -1 or a stale ID for one that the model lacks."""
        self.special_ids.update(i for i in ids if isinstance(i, int) and 0 <= i < len(self.tokens))

    def vocabulary(self, eos_ids: TokenIds | None = None, size: int | None = None) -> Vocabulary:
        # An EOS that the caller overrides is still a control token.
        declared_eos = {eos_id for eos_id in self.eos if 0 <= eos_id < len(self.tokens)}
        return Vocabulary(
            self.tokens,
            self.eos if eos_ids is None else eos_ids,
            self.special_ids | declared_eos,
            self.size if size is None else size,
            fallback_ids=self.fallback_ids,
            encoding=self.encoding,
        )


@lru_cache(maxsize=8)
def read_once(read: Callable[[Any], TokenTable], source: Any, fingerprint: object) -> TokenTable:
    """`read(source)`, reused until the fingerprint changes. The result is shared, so it must not be edited."""
    return read(source)
