"""Sets of tokens, each token with the text that it has left to match.

A lexeme *splits* such a set into a *piece*, the tokens that end within the lexeme, and the *tails*: the tokens that
run past its end, with what is left of each. The body of a string splits all tokens into a piece with `cat` and
`s"`, and tails such as `}` from `"}`. The tails then meet the next lexeme in the same way. None of this depends on
the grammar, so it is remembered for the vocabulary.
"""

import json
import re
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from vocabridge.automaton.columns import ByColumn, Columns
from vocabridge.automaton.lexemes import Lexemes
from vocabridge.masks import pack
from vocabridge.tree.limits import spend
from vocabridge.tree.terms import Term
from vocabridge.vocab.vocabulary import Vocabulary

Ids = tuple[int, ...]
Split = tuple["Piece | None", "TokenSet | None"]
WordSplit = tuple["Piece | Ids | None", "TokenSet | None"]  # the few tokens of a word are given as they are

_MAX_LISTED = 1000  # tails that a word is looked up in; it runs over more as a term does
_MAX_READ = 50  # tails, one by one; more are quicker as bits
_MAX_IDS = 32  # in a piece; more are packed
_SPARSE = 16  # listing IDs is quicker than a pass over all tokens while under one in this many is there
_STRING_END = re.compile(rb'(?:[^"\\]|\\.)*"', re.DOTALL)
_QUOTE = ord('"')
_ANY_BYTE = frozenset(range(256))
_ENTRY_BYTES = 200


class Piece:
    """Tokens, as their IDs if they are few and as a packed mask otherwise. Equal pieces are one object."""

    __slots__ = ("ids", "packed")

    def __init__(self, ids: Ids = (), packed: bytes = b"") -> None:
        self.ids, self.packed = ids, packed


class TokenSet(ABC):
    first_bytes: frozenset[int]  # that its texts may begin with
    starts: ByColumn = ()  # the same tokens as bits, if those are known

    def __init__(self, index: "TokenIndex") -> None:
        self._index = index
        self.by_term: dict[Term, Split] = {}
        self.by_word: dict[bytes, WordSplit] = {}

    def split(self, term: Term) -> Split:
        index = self._index
        loosened = index.lexemes.loosened(term)
        found = self.by_term.get(loosened) or self._split(loosened)
        self.by_term[term] = self.by_term[loosened] = found
        index.cache.charge(_ENTRY_BYTES)
        return found

    def split_word(self, word: bytes) -> WordSplit:
        """The split by a lexeme that is just this text."""
        found = self.by_word[word] = self._split_word(word)
        self._index.cache.charge(_ENTRY_BYTES + len(word))
        return found

    def reach_into(self, word: bytes) -> int:
        """No token has more than so many bytes in common with the word."""
        return self._index.lexemes.reach

    @property
    @abstractmethod
    def listing(self) -> "Listed": ...

    @cached_property
    def closers(self) -> frozenset[str]:
        """What these tokens write inside a JSON string, where they go on to close it."""
        with_quotes = [text for text in self.listing.ids_by_text if _QUOTE in text]
        found = set()
        for body in {body[0] for body in map(_STRING_END.match, with_quotes) if body}:
            with suppress(ValueError):
                found.add(json.loads(b'"' + body))
        return frozenset(found)

    def _split_word(self, word: bytes) -> WordSplit:
        reached = word[: self._index.lexemes.reach + 4]  # no token sees more, even of a character that this cuts
        return self.split(self._index.lexemes.literal(reached.decode(errors="surrogateescape")))

    @abstractmethod
    def _split(self, term: Term) -> Split: ...


class Bits(TokenSet):
    """Many tails, as bits. Most never meet a word, so they are listed only then."""

    def __init__(self, index: "TokenIndex", starts: ByColumn, count: int) -> None:
        super().__init__(index)
        self.starts = starts
        self._is_worth_listing = count <= _MAX_LISTED

    @cached_property
    def first_bytes(self) -> frozenset[int]:  # type: ignore[override]
        return self.listing.first_bytes if self._is_worth_listing else _ANY_BYTE

    def reach_into(self, word: bytes) -> int:
        return self.listing.reach_into(word) if self._is_worth_listing else super().reach_into(word)

    def _split_word(self, word: bytes) -> WordSplit:
        return self.listing._split_word(word) if self._is_worth_listing else super()._split_word(word)

    def _split(self, term: Term) -> Split:
        return self._index.run(term, self.starts)

    @cached_property
    def listing(self) -> "Listed":
        texts = self._index.texts_of(self.starts)
        self._index.cache.charge(_ENTRY_BYTES * len(texts))
        return Listed(self._index, texts, self.starts)


class Listed(TokenSet):
    """Texts, each with its IDs. A word is looked up in them, and a term reads them one by one."""

    def __init__(self, index: "TokenIndex", ids_by_text: dict[bytes, Ids], starts: ByColumn = ()) -> None:
        super().__init__(index)
        self.ids_by_text, self.starts = ids_by_text, starts
        self._sorted = tuple(sorted(ids_by_text))  # Python's collector walks a list again and again
        self.first_bytes = frozenset(b"".join(self.one_byte_longer(b"")))

    def _split(self, term: Term) -> Split:
        if self.starts:
            return self._index.run(term, self.starts)
        spend(len(self._sorted))
        ended: list[int] = []
        tails: dict[bytes, Ids] = defaultdict(tuple)
        first_bytes = self._index.lexemes.first_bytes(term)
        for text in [text for text in self._sorted if first_bytes >> text[0] & 1]:
            ids = self.ids_by_text[text]
            going_on, remainders = self._index.lexemes.read(term, text)
            if going_on or b"" in remainders:
                ended += ids
            for remainder in filter(None, remainders):
                tails[remainder] += ids
        return self._index.piece(ended), self._index.listed(tails)

    def _split_word(self, word: bytes) -> WordSplit:
        ids_by_text, texts = self.ids_by_text, self._sorted
        tails = None
        first = bisect_left(texts, word + b"\0")
        if first < len(texts) and texts[first].startswith(word):
            longer = texts[first : bisect_left(texts, word + b"\xff", first)]
            if len(longer) > _MAX_LISTED:
                return super()._split_word(word)
            tails = self._index.listed({text[len(word) :]: ids_by_text[text] for text in longer})
        # A text that begins the word also begins every text that is sorted between the two.
        before = texts[first - 1] if first else b""
        ids: Ids = ()
        for end in range(1, len(before) + 1):
            if not before.startswith(start := word[:end]) or end > len(word):
                break
            ids += ids_by_text.get(start, ())
        return ids, tails

    @property
    def listing(self) -> "Listed":
        return self

    def reach_into(self, word: bytes) -> int:
        index = bisect_left(self._sorted, word)
        neighbours = self._sorted[max(index - 1, 0) : index + 1]
        return max((shared_length(word, text) for text in neighbours), default=0)

    def ids_beginning(self, start: bytes) -> Ids:
        texts = self._sorted[bisect_left(self._sorted, start) : bisect_left(self._sorted, start + b"\xff")]
        return tuple([token_id for text in texts for token_id in self.ids_by_text[text]])

    def one_byte_longer(self, start: bytes) -> list[bytes]:
        """The beginnings of texts that add one byte to this one."""
        texts, found = self._sorted, []
        index, end = bisect_left(texts, start + b"\0"), bisect_left(texts, start + b"\xff")  # no UTF-8 has 0xFF
        while index < end:
            found.append(longer := texts[index][: len(start) + 1])
            index = bisect_left(texts, start + bytes([longer[-1] + 1]), index, end)
        return found


class TokenIndex:
    """A vocabulary's text tokens, and every set of them that has been met. Get it as `vocab.owned(TokenIndex)`."""

    def __init__(self, vocab: Vocabulary) -> None:
        self.lexemes = vocab.owned(Lexemes)
        self.cache = self.lexemes.cache
        self._vocab = vocab
        ids, tokens = np.flatnonzero(vocab.is_text), list(compress(vocab.tokens, vocab.is_text.tolist()))
        self._pieces: dict[Hashable, Piece] = self.cache.table()
        self._sets: dict[Hashable, Any] = self.cache.table()
        self.columns = Columns(tokens, ids, vocab.size, self.lexemes)
        self.all = Listed(self, _ids_by_text(tokens, ids.tolist()), self.columns.everything)
        self.all.by_term, self.all.by_word = self.cache.table(), self.cache.table()  # it outlives the other sets

    def run(self, term: Term, starts: ByColumn) -> Split:
        ended, exits = self.columns.run(term, starts)
        return self.piece_of_bits(ended) if ended else None, self._tails(exits) if exits else None

    def piece(self, ids: Iterable[int]) -> Piece | None:
        if not (key := tuple(sorted(set(ids)))):
            return None
        found = self._pieces.get(key)
        if found is None:
            found = self._pieces[key] = Piece(key) if len(key) <= _MAX_IDS else self._packed(list(key))
            self.cache.charge(_ENTRY_BYTES + 40 * len(key))
        return found

    def listed(self, ids_by_text: dict[bytes, Ids]) -> Listed | None:
        if not ids_by_text:
            return None
        key = frozenset(ids_by_text.items())
        found = self._sets.get(key)
        if found is None:
            found = self._sets[key] = Listed(self, ids_by_text)
            self.cache.charge(_ENTRY_BYTES * (5 + len(key)))
        return found

    def texts_of(self, starts: ByColumn) -> dict[bytes, Ids]:
        found: dict[bytes, Ids] = defaultdict(tuple)
        for column, tokens in starts:
            for token_id in self.columns.ids_of(tokens).tolist():
                text = self._vocab.tokens[token_id].decode(errors="surrogateescape")
                found[text[column:].encode(errors="surrogateescape")] += (token_id,)
        return dict(found)

    def piece_of_bits(self, tokens: int) -> Piece:
        found = self._pieces.get(tokens)
        if found is None:
            spend(200)
            if (count := tokens.bit_count()) <= _MAX_IDS:
                found = Piece(tuple(self.columns.ids_of(tokens).tolist()))
            elif count * _SPARSE < self._vocab.size:
                found = self._packed(self.columns.ids_of(tokens))
            else:
                found = Piece(packed=pack(self.columns.by_id(tokens)))
                self.cache.charge(self._vocab.size // 8)
            self._pieces[tokens] = found
            self.cache.charge(_ENTRY_BYTES + tokens.bit_length() // 7)
        return found

    def _packed(self, ids: "list[int] | np.typing.NDArray[np.intp]") -> Piece:
        allowed = np.zeros(self._vocab.size, bool)
        allowed[ids] = True
        self.cache.charge(self._vocab.size // 8)
        return Piece(packed=pack(allowed))

    def _tails(self, exits: ByColumn) -> TokenSet | None:
        found = self._sets.get(exits)
        if found is None:
            spend(50 * len(exits))
            count = sum([tokens.bit_count() for _, tokens in exits])
            found = self.listed(self.texts_of(exits)) if count <= _MAX_READ else Bits(self, exits, count)
            self._sets[exits] = found
            self.cache.charge(sum(_ENTRY_BYTES + tokens.bit_length() // 7 for _, tokens in exits))
        return found


def _ids_by_text(tokens: list[bytes], ids: list[int]) -> dict[bytes, Ids]:
    found: dict[bytes, Ids] = dict(zip(tokens, zip(ids, strict=True), strict=True))
    if len(found) < len(tokens):  # each duplicate has only its last ID so far
        for token, token_id in zip(tokens, ids, strict=True):
            if found[token][-1] != token_id:
                found[token] = (token_id, *found[token])
    return found


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    """Of the start that both have."""
    length = 0
    for one, other in zip(first, second, strict=False):
        if one != other:
            break
        length += 1
    return length
