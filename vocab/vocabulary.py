"""The byte vocabulary that every engine and backend shares."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property, partial
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from .cache import Cache
from .errors import VocabularyError
from .prompt_rule import PromptRule

TokenIds = SupportsIndex | Iterable[SupportsIndex]

MAX_SIZE = 1 << 24


def as_ids(ids: TokenIds, name: str) -> tuple[int, ...]:
    """One ID or several as plain ints, in order and without repeats."""
    try:
        plain: Any = ids.tolist() if hasattr(ids, "tolist") else ids
        return tuple(dict.fromkeys(map(operator.index, plain if isinstance(plain, Iterable) else [plain])))
    except TypeError:
        raise VocabularyError(f"{name} must be a token ID or a list of them, not {ids!r}") from None


@dataclass(frozen=True, init=False, repr=False)
class Vocabulary:
    """The exact bytes of every token ID. Immutable, picklable and safe to share between threads.

    `size` is the width of the model's logits, which may be more or less than the number of tokens.
    `fallback_ids` are tokens such as `<0x41>`, which give way to an ordinary token with the same bytes.
    `eos_ids` may map each ID to a note on where it came from, which is kept in `eos_origins`.
    `prompt_rule` says what the model expects around a prompt, and `drops_leading_space` whether the tokenizer's
    own decoding drops a space at the start of a text. Those two play no part in equality.
    """

    tokens: tuple[bytes, ...]
    eos_ids: tuple[int, ...]
    eos_origins: tuple[str, ...]
    special_ids: frozenset[int]
    fallback_ids: frozenset[int]
    size: int
    encoding: str
    prompt_rule: PromptRule = field(compare=False)
    drops_leading_space: bool = field(default=False, compare=False)

    def __init__(
        self,
        tokens: Iterable[bytes],
        eos_ids: TokenIds | Mapping[int, str],
        special_ids: TokenIds = (),
        size: int | None = None,
        *,
        fallback_ids: TokenIds = (),
        encoding: str = "bytes",
        prompt_rule: PromptRule | None = None,
        drops_leading_space: bool = False,
    ) -> None:
        tokens = tuple(tokens)
        if set(map(type, tokens)) != {bytes}:
            raise VocabularyError("tokens must be a non-empty list of bytes objects, indexed by token ID")
        size = len(tokens) if size is None else size
        if not isinstance(size, SupportsIndex) or not 0 < size <= MAX_SIZE:
            raise VocabularyError(f"size must be the width of the logits, from 1 to {MAX_SIZE}, not {size!r}")
        origins = eos_ids if isinstance(eos_ids, Mapping) else {}
        eos = {eos_id: origins.get(eos_id, "eos_ids") for eos_id in as_ids(eos_ids, "eos_ids")}
        _check_eos(eos, len(tokens), size)
        special = frozenset(as_ids(special_ids, "special_ids")).union(eos)
        if stray := sorted(token_id for token_id in special if not 0 <= token_id < len(tokens)):
            raise VocabularyError(f"special_ids {stray[:8]} are out of range for {len(tokens)} tokens")
        set_field = partial(object.__setattr__, self)  # as a frozen dataclass must
        set_field("tokens", tokens)
        set_field("eos_ids", tuple(eos))
        set_field("eos_origins", tuple(eos.values()))
        set_field("special_ids", special)
        set_field("fallback_ids", frozenset(as_ids(fallback_ids, "fallback_ids")))
        set_field("size", operator.index(size))
        set_field("encoding", encoding)
        set_field("prompt_rule", prompt_rule or PromptRule())
        set_field("drops_leading_space", drops_leading_space)

    def __getitem__(self, token_id: SupportsIndex) -> bytes:
        """The token's bytes. A special token gives its spelling, and an unused ID gives `b""`."""
        if not 0 <= operator.index(token_id) < len(self.tokens):
            raise IndexError(f"token ID {token_id} is out of range for {len(self.tokens)} tokens")
        return self.tokens[token_id]

    def __len__(self) -> int:
        return len(self.tokens)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.tokens)

    def __hash__(self) -> int:
        # A sample is enough, since equality compares everything; hashing every token takes milliseconds.
        return hash((self.tokens[::4099], self.eos_ids, self.size))

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def __repr__(self) -> str:
        return f"<Vocabulary: {len(self)} {self.encoding} tokens, size {self.size}, EOS {list(self.eos_ids)}>"

    def owned[T](self, build: Callable[["Vocabulary"], T], bytes_per_token: int = 0) -> T:
        """`build(self)`, which is kept with this vocabulary for as long as the caches have room."""
        return self.cache.get(build, lambda: build(self), bytes_per_token * len(self))

    @cached_property
    def cache(self) -> Cache:
        return Cache(is_costly=True)

    def ids_for(self, token: bytes) -> tuple[int, ...]:
        """Every ID with these bytes, special ones included, in ascending order."""
        return self._ids_by_bytes.get(token, ())

    def text_id(self, token: bytes) -> int | None:
        """The ID to use for writing these bytes as one token of text, if there is any."""
        ids = [token_id for token_id in self.ids_for(token) if token_id < self.size and self.is_text[token_id]]
        return min(ids, key=self.fallback_ids.__contains__, default=None)

    def spell(self, text: bytes) -> list[int] | None:
        """Text tokens that add up to `text`, longest first, or None if that runs into bytes with no token."""
        ids = []
        while text:
            for end in range(min(len(text), self.max_token_length), 0, -1):
                if (token_id := self.text_id(text[:end])) is not None:
                    break
            else:
                return None
            ids.append(token_id)
            text = text[end:]
        return ids

    @cached_property
    def is_used(self) -> NDArray[np.bool_]:
        """For each logit, whether it stands for a token at all."""
        used = np.zeros(self.size, bool)
        used[: len(self)] = np.fromiter(map(bool, self.tokens), bool, min(len(self), self.size))
        used.flags.writeable = False
        return used

    @cached_property
    def is_text(self) -> NDArray[np.bool_]:
        """For each logit, whether a grammar may match it as text."""
        text = self.is_used.copy()
        text[[token_id for token_id in self.special_ids if token_id < self.size]] = False
        text.flags.writeable = False
        return text

    @cached_property
    def max_token_length(self) -> int:
        """In bytes."""
        return max(map(len, self.tokens))

    @cached_property
    def _ids_by_bytes(self) -> dict[bytes, tuple[int, ...]]:
        ids: dict[bytes, tuple[int, ...]] = {}
        unused = []  # there can be thousands, and growing a tuple that long is quadratic
        for token_id, token in enumerate(self.tokens):
            if token:
                ids[token] = (*ids.get(token, ()), token_id)
            else:
                unused.append(token_id)
        ids[b""] = tuple(unused)
        return ids


def _check_eos(eos: Mapping[int, str], count: int, size: int) -> None:
    if not eos:
        raise VocabularyError("no EOS token is declared, so generation could never stop; pass eos_ids")
    for eos_id, origin in eos.items():
        if not 0 <= eos_id < min(count, size):
            raise VocabularyError(
                f"EOS ID {eos_id} (from {origin}) is out of range for {count} tokens and {size} logits; "
                f"pass eos_ids between 0 and {min(count, size) - 1}"
            )
