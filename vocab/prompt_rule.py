"""Which tokens a model expects around every prompt."""

from collections.abc import Sequence
from dataclasses import dataclass

TEXT = 2**31 - 1  # an ID that no token has, to stand for the text when asking a tokenizer what it adds


@dataclass(frozen=True)
class PromptRule:
    """`prefix` is usually BOS or nothing, and `suffix` EOS or nothing. A model may have a `bos_id` and not add it."""

    bos_id: int | None = None
    prefix: tuple[int, ...] = ()
    suffix: tuple[int, ...] = ()
    origin: str = "not declared"

    @classmethod
    def around(cls, wrapped: Sequence[int], origin: str) -> "PromptRule":
        """The rule that turned `[TEXT]` into `wrapped`."""
        at = wrapped.index(TEXT)
        return cls(wrapped[0] if at else None, tuple(wrapped[:at]), tuple(wrapped[at + 1 :]), origin)

    def apply(self, ids: Sequence[int]) -> list[int]:
        """The IDs with their prefix and suffix exactly once. Tokens further in are left alone."""
        opened = _open_once(list(ids), self.prefix, self.bos_id)
        # Where BOS and EOS are one token, the opening one must not count as the closing one.
        start = int(bool(self.prefix))
        return opened[:start] + _open_once(opened[start:][::-1], self.suffix[::-1], None)[::-1]


def _open_once(ids: list[int], opening: tuple[int, ...], optional: int | None) -> list[int]:
    first = opening[0] if opening else optional
    repeats = next((i for i, token_id in enumerate(ids) if token_id != first), len(ids))
    return ids[repeats - 1 :] if repeats else [*opening, *ids]
