"""What a loader finds out about a tokenizer, before the caller's overrides."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from .cache import Cache
from .errors import VocabularyError
from .prompt_rule import PromptRule
from .vocabulary import MAX_SIZE, TokenIds, Vocabulary, as_ids

Encode = Callable[[str], list[int]]

BYTES_PER_TOKEN = 60  # of a list of tokens

# Also bounded in number, since each may keep alive a tokenizer whose size is not known.
_TABLES = Cache(is_costly=True, most=8)


@dataclass(eq=False)
class TokenTable:
    """A vocabulary in the making, and the means to write prompts for it. It may still lack an EOS."""

    tokens: list[bytes]
    encoding: str
    special_ids: set[int] = field(default_factory=set)
    fallback_ids: set[int] = field(default_factory=set)
    eos: dict[int, str] = field(default_factory=dict)  # each ID's origin, the primary EOS first
    size: int | None = None
    omits_special_tokens: bool = False  # so an EOS may lie past the last token
    drops_leading_space: bool = False  # when the tokenizer itself decodes

    prompt_rule: PromptRule = field(default_factory=PromptRule)
    encode: Encode | None = None  # reads special tokens' spellings as those tokens, and adds none
    render_chat: Callable[..., str | list[int]] | None = None  # the engine's own renderer
    templates: dict[str, str] = field(default_factory=dict)  # by name; the usual one is "default"
    template_tokens: dict[str, str] = field(default_factory=dict)  # bos_token and its kin

    @classmethod
    def from_ids(cls, tokens: Mapping[int, bytes], encoding: str) -> "TokenTable":
        table = cls([], encoding)
        table.fill(tokens)
        return table

    @property
    def bytes_held(self) -> int:
        return BYTES_PER_TOKEN * len(self.tokens)

    def copy(self) -> "TokenTable":
        """A copy whose EOS, special IDs and size can be edited."""
        return replace(self, special_ids=set(self.special_ids), eos=dict(self.eos))

    def fill(self, tokens: Mapping[int, bytes]) -> None:
        """Give bytes to IDs that have none yet, growing the table as needed."""
        for token_id in (min(tokens, default=0), last := max(tokens, default=0)):
            if not 0 <= token_id < MAX_SIZE:
                raise VocabularyError(f"token ID {token_id} is out of range")
        self.tokens += [b""] * (last + 1 - len(self.tokens))
        for token_id, token in tokens.items():
            self.tokens[token_id] = self.tokens[token_id] or token

    def add_eos(self, ids: TokenIds | None, origin: str) -> None:
        for eos_id in () if ids is None else as_ids(ids, f"the EOS in {origin}"):
            self.eos.setdefault(eos_id, origin)

    def add_special(self, ids: Iterable[int | None]) -> None:
        """Mark control tokens. Configs write None, -1 or a stale ID for one that the model lacks."""
        self.special_ids.update(filter(self.holds, ids))  # type: ignore[arg-type]

    def add_special_roles(self, ids: Iterable[int]) -> None:
        """Mark tokens that a model's settings name as BOS, padding and the like."""
        # Settings inherit stale defaults such as pad_token_id=0, and "!" must not stop being text for that.
        self.add_special(i for i in ids if self.holds(i) and len(self.tokens[i]) != 1)

    def holds(self, token_id: object) -> bool:
        return isinstance(token_id, int) and 0 <= token_id < len(self.tokens)

    def spellings(self, ids: Iterable[int]) -> dict[str, int]:
        return {self.tokens[i].decode(errors="replace"): i for i in ids if self.holds(i) and self.tokens[i]}

    def name_for_templates(self, bos_id: int | None, eos_id: int | None) -> None:
        for name, token_id in (("bos_token", bos_id), ("eos_token", eos_id)):
            if token_id is not None and self.holds(token_id):
                self.template_tokens.setdefault(name, self.tokens[token_id].decode(errors="replace"))

    def vocabulary(self, eos_ids: tuple[int, ...] | None = None, size: int | None = None) -> Vocabulary:
        eos = self.eos if eos_ids is None else eos_ids
        last_eos = min(max(eos, default=0), MAX_SIZE - 1) if self.omits_special_tokens else 0
        return Vocabulary(
            self.tokens + [b""] * (last_eos + 1 - len(self.tokens)),
            eos,
            self.special_ids.union(filter(self.holds, self.eos)),  # an overridden EOS is still a control token
            self.size if size is None else size,
            fallback_ids=self.fallback_ids,
            encoding=self.encoding,
            prompt_rule=self.prompt_rule,
            drops_leading_space=self.drops_leading_space,
        )


def with_markers(encode: Encode, markers: Mapping[str, int]) -> Encode:
    """Teach an encoder the spellings of tokens that it would otherwise read as plain text."""

    @cache  # compiling a thousand spellings is slow, and most tables never encode
    def splitter() -> re.Pattern[str]:
        return re.compile("({})".format("|".join(map(re.escape, sorted(markers, key=len, reverse=True)))))

    def encode_marked(text: str) -> list[int]:
        parts = filter(None, splitter().split(text))
        return [i for part in parts for i in ([markers[part]] if part in markers else encode(part))]

    return encode_marked if markers else encode


def read_once(read: Callable[[Any], TokenTable], source: Any, fingerprint: object) -> TokenTable:
    """`read(source)`, reused until the fingerprint changes. The result is shared, so it must not be edited."""
    return _TABLES.get((read, source, fingerprint), lambda: read(source), lambda table: table.bytes_held)
