"""Run a term over all tokens at once.

The tokens are sorted by length, longest first, and each is one bit of an int. Column `i` holds character `i` of
every token that has one. So the tokens that take an edge at some column are one AND away: those that are in the
edge's state, and those whose character there is in the edge's set.
"""

import re
from bisect import bisect_left
from operator import xor

import numpy as np
from numpy.typing import NDArray

from vocabridge.automaton.lexemes import Lexemes, completions
from vocabridge.masks import allowed_ids
from vocabridge.tree import charsets
from vocabridge.tree.limits import spend
from vocabridge.tree.terms import DONE, CharSet, Term
from vocabridge.vocab.cache import Cache

ByColumn = tuple[tuple[int, int], ...]  # columns, each with the tokens that have been read up to there

_UNFINISHED = re.compile("[\udcc2-\udcf4][\udc80-\udcbf]{0,2}\\Z")
_FEW_BOUNDS = 24
_BUSY = 4  # terms at one column, past which the work is counted


class Columns:
    """A token's characters are given by their index in the alphabet.

    After the real ones, the alphabet has one for each way that a token ends in the middle of a character.
    That is in every set which could complete it.
    """

    def __init__(self, tokens: list[bytes], ids: list[int], size: int, lexemes: Lexemes) -> None:
        texts = [token.decode(errors="surrogateescape") for token in tokens]
        endings = _cut_unfinished_characters(texts)
        lengths = np.fromiter(map(len, texts), np.intp, len(texts))
        starts = np.cumsum(lengths) - lengths
        codes = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<i4").copy()
        numbers = {span: number for number, span in enumerate(sorted(set(endings.values())), charsets.LAST + 1)}
        codes[(starts + lengths - 1)[list(endings)]] = [numbers[span] for span in endings.values()]
        is_present = np.zeros(charsets.LAST + 1 + len(numbers), bool)
        is_present[codes] = True
        indices = (np.cumsum(is_present, dtype=np.int32) - 1)[codes]
        order = np.argsort(-lengths, kind="stable")
        starts, counts = starts[order], len(tokens) - np.cumsum(np.bincount(lengths))

        self.ids = np.array(ids, np.intp)[order]
        self.everything: ByColumn = ((0, (1 << len(tokens)) - 1),)
        self.unfinished_tokens = _as_int(np.isin(order, list(endings)))
        self._lexemes = lexemes
        self._alphabet = np.flatnonzero(is_present[: charsets.LAST + 1])
        self._codes: list[int] = self._alphabet.tolist()
        self._unfinished = np.array(list(numbers), np.intp).reshape(-1, 2)
        self._columns = [indices[starts[:count] + column] for column, count in enumerate(counts[:-1].tolist())]
        self._longer = [(1 << count) - 1 for count in counts[1:].tolist()]  # the tokens that go on after each column
        self._bits_by_id = np.full(size, len(tokens), np.intp)
        self._bits_by_id[self.ids] = np.arange(len(tokens))
        self._bytes_of_a_set = len(codes) // 7 + 40 * len(self._columns)
        self._cache = Cache(is_bulky=True)
        self._in_set: dict[CharSet, list[int]] = self._cache.table()
        self._between: dict[tuple[int, ...], list[int]] = self._cache.table()

    def run(self, term: Term, starts: ByColumn, by_rest: dict[Term, int] | None = None) -> tuple[int, ByColumn]:
        """The tokens that end within the term or with it, and where others can leave it.

        A `by_rest` gets the first of these again, by the term that each leaves.
        """
        entering, edges = dict(starts), self._lexemes.edges
        moves: dict[Term, list[tuple[list[int], Term]]] = {DONE: []}
        active: dict[Term, int] = {}
        ended, exits = 0, []
        for column in range(starts[0][0], len(self._columns)):
            if column in entering:
                active[term] = active.get(term, 0) | entering.pop(column)
            reached: dict[Term, int] = {}
            alive = leaving = 0
            longer = self._longer[column]
            for state, tokens in active.items():
                if state not in moves:
                    if not tokens & self._longer[column - 1] and column:
                        continue
                    moves[state] = [(self._tokens_in(chars), target) for chars, target in edges(state).items()]
                    spend(10 * len(moves[state]))
                for fitting, target in moves[state]:
                    if taking := tokens & fitting[column]:
                        reached[target] = reached[target] | taking if target in reached else taking
            for state, tokens in reached.items():
                alive = alive | tokens if alive else tokens
                if state.is_final:
                    leaving |= tokens & longer
            if alive > longer:
                ended |= alive ^ alive & longer
                for state, tokens in reached.items() if by_rest is not None else ():
                    by_rest[state] |= tokens ^ tokens & longer  # type: ignore[index]
            if leaving:
                exits.append((column + 1, leaving))
            if len(active := reached) > _BUSY:
                spend(2 * len(active))
            elif not active and not entering:
                break
        return ended, tuple(exits)

    def ids_of(self, tokens: int) -> NDArray[np.intp]:
        return self.ids.take(allowed_ids(tokens.to_bytes(tokens.bit_length() // 8 + 1, "little")))

    def by_id(self, tokens: int) -> NDArray[np.bool_]:
        """For each logit, whether it is one of the tokens."""
        packed = np.frombuffer(tokens.to_bytes(len(self.ids) // 8 + 1, "little"), np.uint8)
        return np.unpackbits(packed, bitorder="little").take(self._bits_by_id, mode="wrap").view(bool)

    def _tokens_in(self, chars: CharSet) -> list[int]:
        """For each column, the tokens whose character there is in the set."""
        found = self._in_set.get(chars)
        if found is None:
            bounds = self._bounds_in_alphabet(chars)
            if len(bounds) <= _FEW_BOUNDS:
                found = self._tokens_between(bounds)
            else:
                is_member = np.searchsorted(bounds, np.arange(bounds[-1] + 1), "right") % 2 == 1
                found = self._kept([_as_int(is_member.take(column, mode="clip")) for column in self._columns])
            self._in_set[chars] = found
        return found

    def _bounds_in_alphabet(self, chars: CharSet) -> tuple[int, ...]:
        """A character is in a set if an odd number of the set's bounds come up to it."""
        if chars.bounds[-1] <= 0x80:
            return tuple([bisect_left(self._codes, bound) for bound in chars.bounds])
        spend(100)
        bounds = np.array(chars.bounds)
        lows, highs = bounds.searchsorted(self._unfinished.T, "right")
        whole = bounds.searchsorted(self._alphabet, "right") % 2 == 1
        is_member = np.concatenate([[False], whole, (lows % 2 == 1) | (lows != highs), [False]])
        return tuple(np.flatnonzero(np.diff(is_member)).tolist())

    def _tokens_between(self, bounds: tuple[int, ...]) -> list[int]:
        """The tokens below an odd number of the bounds. Many sets end alike, in `a-z` for one, and share that part."""
        found = self._between.get(bounds)
        if found is None:
            if len(bounds) <= 1:
                found = [_as_int(column < sum(bounds)) for column in self._columns]
            else:
                middle = 1 if len(bounds) == 2 else 2
                found = list(map(xor, self._tokens_between(bounds[:middle]), self._tokens_between(bounds[middle:])))
            self._between[bounds] = self._kept(found)
        return found

    def _kept(self, by_column: list[int]) -> list[int]:
        spend(50)
        self._cache.charge(self._bytes_of_a_set)
        return by_column


def _cut_unfinished_characters(texts: list[str]) -> dict[int, tuple[int, int]]:
    """Leave one character for the bytes of an unfinished one. By index of text, give the codes that it could have."""
    endings = {}
    for index in [index for index, text in enumerate(texts) if "\udc80" <= text[-1] <= "\udcff"]:
        ending = _UNFINISHED.search(texts[index])
        if ending and (ranges := completions(ending[0].encode(errors="surrogateescape"))):
            texts[index] = texts[index][: ending.start() + 1]
            endings[index] = ranges[0]
    return endings


def _as_int(bits: NDArray[np.bool_]) -> int:
    return int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")
