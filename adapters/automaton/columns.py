"""Run a term over all tokens at once.

Each token is one bit of an int. Column `i` holds character `i` of every token that has one. So the tokens that take
an edge at some column are one AND away: those that are in the edge's state, and those whose character there is in
the edge's set.

An AND takes as long as the shorter int, so the order of the bits matters. Most tokens are plain words, and most
edges are for digits and punctuation, so the words come last. Within each group the longest tokens come first.
"""

import string
from functools import reduce
from itertools import pairwise
from operator import or_

import numpy as np
from numpy.typing import NDArray

from vocabridge.automaton.alphabet import Alphabet, Spelled
from vocabridge.automaton.in_sets import Column, InSet, InSets, as_bits, as_int
from vocabridge.automaton.lexemes import Lexemes
from vocabridge.tree import charsets
from vocabridge.tree.limits import spend
from vocabridge.tree.terms import DONE, Term

ByColumn = tuple[tuple[int, int], ...]  # columns, each with the tokens that have been read up to there

_IS_SYMBOL = np.array([chr(code) not in string.ascii_letters + " " for code in range(0x80)] + [False])
_LONGEST_WORD = 16  # a longer one would make every column up to its end wide
_BUSY = 4  # terms at one column, past which the work is counted


class Columns:
    def __init__(self, tokens: list[bytes], ids: NDArray[np.intp], size: int, lexemes: Lexemes) -> None:
        spelled = Spelled(tokens)
        alphabet = Alphabet(spelled)
        has_symbol = np.logical_or.reduceat(_IS_SYMBOL.take(spelled.codes, mode="clip"), spelled.starts)
        is_word = ~has_symbol & (spelled.lengths <= _LONGEST_WORD)
        groups = [_longest_first(np.flatnonzero(is_member), spelled) for is_member in (~is_word, is_word)]
        order = np.concatenate(groups)

        self.ids = ids[order]
        self.everything: ByColumn = ((0, (1 << len(tokens)) - 1),)
        self.unfinished_tokens = as_int(spelled.codes[spelled.lasts[order]] > charsets.LAST)
        self._lexemes = lexemes
        columns, reaching = _columns(spelled, alphabet, groups)
        self._sets = InSets(columns, alphabet)
        self._ending = [tokens ^ longer for tokens, longer in pairwise([*reaching, 0])]  # at each column
        self._bits_by_id = np.full(size, len(tokens), np.intp)
        self._bits_by_id[self.ids] = np.arange(len(tokens))

    def run(self, term: Term, starts: ByColumn, by_rest: dict[Term, int] | None = None) -> tuple[int, ByColumn]:
        """The tokens that end within the term or with it, and where others can leave it.

        A `by_rest` gets the first of these again, by the term that each leaves.
        """
        entering = dict(starts)
        moves: dict[Term, list[tuple[InSet, Term]]] = {DONE: []}
        active: dict[Term, int] = {}
        ended, exits = [], []
        for column in range(starts[0][0], len(self._ending)):
            if column in entering:
                active[term] = active.get(term, 0) | entering.pop(column)
            reached: dict[Term, int] = {}
            for state, tokens in active.items():
                if state not in moves:
                    moves[state] = self._moves(state)
                for fitting, target in moves[state]:
                    if taking := tokens & fitting[column]:
                        reached[target] = reached[target] | taking if target in reached else taking
            active, leaving = {}, 0
            for state, tokens in reached.items():
                if read := tokens & self._ending[column]:
                    ended.append(read)
                    if by_rest is not None:
                        by_rest[state] |= read
                if tokens != read:
                    active[state] = tokens  # those that have ended fit no set from here on
                    leaving |= tokens ^ read if state.is_final else 0
            if leaving:
                exits.append((column + 1, leaving))
            if len(reached) > _BUSY:
                spend(2 * len(reached))
            elif not active and not entering:
                break
        return reduce(or_, sorted(ended, key=int.bit_length), 0), tuple(exits)

    def ids_of(self, tokens: int) -> NDArray[np.intp]:
        return self.ids.take(as_bits(tokens, tokens.bit_length()).nonzero()[0])

    def by_id(self, tokens: int) -> NDArray[np.bool_]:
        """For each logit, whether it is one of the tokens."""
        return as_bits(tokens, len(self.ids)).take(self._bits_by_id, mode="wrap")

    def _moves(self, state: Term) -> list[tuple[InSet, Term]]:
        moves = [(self._sets.of(chars), target) for chars, target in self._lexemes.edges(state).items()]
        spend(10 * len(moves))
        return moves


def _longest_first(group: NDArray[np.intp], spelled: Spelled) -> NDArray[np.intp]:
    return group[np.argsort(-spelled.lengths[group], kind="stable")]


def _columns(spelled: Spelled, alphabet: Alphabet, groups: list[NDArray[np.intp]]) -> tuple[list[Column], list[int]]:
    """Each column, and the tokens that reach it. A blank stands for a token that does not."""
    numbers = alphabet.numbers(spelled.codes)
    columns = [numbers[:0]] * spelled.lengths.max(initial=0)
    reaching = [0] * len(columns)
    first_bit = 0
    for group in groups:
        starts = spelled.starts[group]
        counts = len(group) - np.cumsum(np.bincount(spelled.lengths[group]))
        for column, count in enumerate(counts[:-1].tolist()):
            blanks = np.full(first_bit - len(columns[column]), alphabet.blank, numbers.dtype)
            columns[column] = np.concatenate([columns[column], blanks, numbers.take(starts[:count] + column)])
            reaching[column] |= ((1 << count) - 1) << first_bit
        first_bit += len(group)
    return columns, reaching
