"""The shortest way to end each lexeme, and tokens grouped by what they leave of one. No grammar is involved."""

from collections import defaultdict
from heapq import heappop, heappush
from typing import NamedTuple

from vocabridge.automaton.token_sets import Listed, Piece, TokenIndex, TokenSet
from vocabridge.tree.limits import spend
from vocabridge.tree.node_terms import Capped, InString
from vocabridge.tree.terms import Chain, CharSet, Either, Repeated, Term, links

_PLAIN_CODES = [*b"a01A", *range(0x20, 0x7F)]  # in order of preference; runs of `a` take few tokens
_MAX_CONTINUATION_BYTES = 3
_ENTRY_BYTES = 150


class Group(NamedTuple):
    """After these tokens, a lexeme ends with `text` and up to `extra` more tokens."""

    text: bytes
    extra: int
    piece: Piece


class LexemeEndings:
    def __init__(self, index: TokenIndex) -> None:
        self._index, self._lexemes = index, index.lexemes
        self._steps: dict[Term, tuple[bytes, Term]] = index.cache.table()
        self._groups: dict[tuple[TokenSet, Term], list[Group]] = index.cache.table()

    def text(self, term: Term, may_be_empty: bool = True) -> bytes:
        parts: list[bytes] = []
        while not (term.is_final and (parts or may_be_empty)):
            char, term = self._steps.get(term) or self._search(term)
            parts.append(char)
        spend(len(parts) // 4)
        return b"".join(parts)

    def groups(self, tokens: TokenSet, term: Term) -> list[Group]:
        """The tokens that end within the term or with it."""
        found = self._groups.get((tokens, term))
        if found is None:
            alike = term if self._has_long_minimum(term) else self._lexemes.loosened(term)
            found = self._groups.get((tokens, alike)) or self._grouped(tokens, alike)
            self._groups[tokens, term] = self._groups[tokens, alike] = found
            self._index.cache.charge(_ENTRY_BYTES * (1 + len(found)))
        return found

    def _grouped(self, tokens: TokenSet, term: Term) -> list[Group]:
        index = self._index
        if isinstance(tokens, Listed) and not tokens.starts:
            ids: dict[bytes, list[int]] = defaultdict(list)
            for text, its_ids in tokens.ids_by_text.items():
                rest, remainders = self._lexemes.read(term, text)
                if rest or b"" in remainders:
                    ids[self.text(rest) if rest else b""] += its_ids
            return [Group(text, 0, piece) for text in ids if (piece := index.piece(ids[text]))]
        by_term: dict[Term, int] = defaultdict(int)
        index.columns.run(term, tokens.starts, by_term)
        bits: dict[tuple[bytes, int], int] = defaultdict(int)
        for rest, ended in by_term.items():
            text, unfinished = self.text(rest), ended & index.columns.unfinished_tokens
            bits[text, 0] |= ended ^ unfinished
            bits[text, _MAX_CONTINUATION_BYTES] |= unfinished  # columns count a character that has begun as read
        return [Group(*key, index.piece_of_bits(ended)) for key, ended in bits.items() if ended]

    def _search(self, start: Term) -> tuple[bytes, Term]:
        """The first step to an end, by A*. A term's `shortest` is too low where a character needs an escape."""
        came_from: dict[Term, tuple[Term, bytes]] = {}
        queue: list[tuple[float, float, int, int, int, Term, Term, bytes]] = []
        term, length, pushed = start, 0, 0
        while not (came_from and term.is_final):
            for chars, rest in self._lexemes.edges(term).items():
                rank, char = _plainest(chars)
                longer, pushed = length + len(char), pushed + 1
                heappush(queue, (longer + rest.shortest, rest.shortest, rank, pushed, longer, rest, term, char))
                spend(3)
            while term in came_from or term is start:
                *_, length, term, before, char = heappop(queue)
                if term is start and term.is_final:
                    return char, term
            came_from[term] = before, char
        while term is not start:
            before, char = came_from[term]
            step = self._steps[before] = char, term
            self._index.cache.charge(_ENTRY_BYTES)
            term = before
        return step

    def _has_long_minimum(self, term: Term) -> bool:
        """Whether loosening would make the term seem nearer to its end."""
        if term.largest_count <= self._lexemes.reach:
            return False
        match term:
            case Repeated():
                return term.least > self._lexemes.reach or self._has_long_minimum(term.item)
            case Chain() | Either():
                return any(map(self._has_long_minimum, links(term) if isinstance(term, Chain) else term.options))
        return isinstance(term, InString | Capped) and self._has_long_minimum(term.content)


def _plainest(chars: CharSet) -> tuple[int, bytes]:
    for rank, code in enumerate(_PLAIN_CODES):
        if chars.first_bytes >> code & 1:
            return rank, bytes([code])
    return len(_PLAIN_CODES), chr(chars.ranges[0][0]).encode(errors="surrogateescape")
