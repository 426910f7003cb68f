"""Group the tokens that a grammar cannot tell apart, so that kbnf tries only one of each.

kbnf runs its parser on every token for each new mask, yet inside a string most tokens differ only in length.
A token can only be parsed along a path through neighbouring positions of the grammar. Two tokens that have the same
such paths are allowed in exactly the same states.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from vocabridge.backends.positions import Positions, PositionSet
from vocabridge.errors import GrammarError
from vocabridge.tree.limits import limited_work, spend
from vocabridge.tree.nodes import Node
from vocabridge.vocab.vocabulary import Vocabulary

Ints = NDArray[np.intp]

_SPELLED_BYTES_PER_TOKEN = 70
_MAX_STEPS = 4_000_000
_NOWHERE, _EVERYWHERE = 0, 1  # numbers of sets of positions


class TokenGroups:
    """`tokens` holds one token from each group. A token that fits nowhere in the grammar is in no group."""

    def __init__(self, root: Node, vocab: Vocabulary) -> None:
        spelled = vocab.owned(_Spelled, _SPELLED_BYTES_PER_TOKEN)
        try:
            with limited_work(_MAX_STEPS):
                labels = _label(root, spelled)
        except GrammarError:  # too large to analyse; kbnf is slower without groups, but just as right
            labels = np.arange(len(spelled.ids))
        by_id = np.full(-(-vocab.size // 64) * 64, -1)
        by_id[spelled.ids] = labels
        by_id[spelled.partial_ids] = labels.max(initial=0) + 1 + np.arange(len(spelled.partial_ids))
        ids = np.flatnonzero(by_id >= 0)
        groups = _renumber(by_id[ids])[1]
        self.tokens = [vocab.tokens[token_id] for token_id in ids[_members(groups)].tolist()]
        self._groups = np.full(len(by_id), len(self.tokens), np.intp)
        self._groups[ids] = groups

    def spread(self, group_mask: bytes) -> bytes:
        """A packed mask over token IDs, from one over groups."""
        allowed = np.unpackbits(np.frombuffer(group_mask, np.uint8), count=len(self.tokens) + 1, bitorder="little")
        return np.packbits(allowed.take(self._groups), bitorder="little").tobytes()


class _Spelled:
    """The text tokens as code points, longest first. Column `i` holds character `i` of each that is long enough."""

    def __init__(self, vocab: Vocabulary) -> None:
        texts, self.partial_ids = {}, []
        for token_id in np.flatnonzero(vocab.is_text).tolist():
            try:
                texts[token_id] = vocab.tokens[token_id].decode()
            except UnicodeDecodeError:
                self.partial_ids.append(token_id)
        lengths = np.fromiter(map(len, texts.values()), np.intp)
        order = np.argsort(-lengths, kind="stable")
        starts = (np.cumsum(lengths) - lengths)[order]
        self.ids = np.fromiter(texts, np.intp)[order]
        self.alphabet, codes = _renumber(np.frombuffer("".join(texts.values()).encode("utf-32-le"), "<i4"))
        self.columns = [codes[starts[: np.count_nonzero(lengths > i)] + i] for i in range(lengths.max(initial=0))]


def _label(root: Node, spelled: _Spelled) -> Ints:
    """A number for each spelled token, equal only within a group, or -1 if it fits nowhere."""
    if not spelled.columns:
        return np.arange(len(spelled.ids))
    sets = _Sets(Positions(root))
    reached, labels = _forwards(sets, spelled)
    members = _members(labels)
    order = np.argsort(members)
    kept = np.empty_like(members)
    kept[order] = _backwards(sets, reached, members[order])
    return kept[labels]


class _Sets:
    """Sets of positions by number, so that arrays can hold them."""

    def __init__(self, positions: Positions) -> None:
        self.positions = positions
        self._sets = [frozenset(), positions.everywhere]
        self._numbers = {frozenset[int](): _NOWHERE}  # a full set that a token reaches gets a number of its own

    def number(self, members: PositionSet) -> int:
        if members not in self._numbers:
            self._numbers[members] = len(self._sets)
            self._sets.append(members)
        return self._numbers[members]

    def stepper(self, neighbours: Callable[[PositionSet], PositionSet]) -> Callable[[Ints, Ints], Ints]:
        """Maps pairs of sets to the neighbours of the first that are in the second."""
        next_to = cache(lambda at: self._sets[at] if at == _EVERYWHERE else neighbours(self._sets[at]))

        @cache
        def step(at: int, within: int) -> int:
            spend(1 + min(len(next_to(at)), len(self._sets[within])) // 64)
            return self.number(next_to(at) & self._sets[within])

        def step_all(ats: Ints, withins: Ints) -> Ints:
            width = int(withins.max(initial=0)) + 1
            pairs, indices = _renumber(ats * width + withins)
            return np.fromiter(map(step, (pairs // width).tolist(), (pairs % width).tolist()), np.intp)[indices]

        return step_all


def _forwards(sets: _Sets, spelled: _Spelled) -> tuple[list[Ints], Ints]:
    """The positions that each character can be reached at, and labels that are equal where all of those are."""
    fitting = np.full(len(spelled.alphabet), _NOWHERE)
    for low, high, members in sets.positions.by_character:
        fitting[slice(*spelled.alphabet.searchsorted([low, high + 1]))] = sets.number(members)
    step, reached = sets.stepper(sets.positions.after), []
    at, labels, used = np.full(len(spelled.ids), _EVERYWHERE), np.zeros(len(spelled.ids), np.intp), 0
    histories = labels.copy()
    for column in spelled.columns:
        at = step(at[: len(column)], fitting[column])
        histories = _extend(histories[: len(column)], at)
        labels[: len(column)] = histories + used
        used += int(histories.max()) + 1
        reached.append(at)
    return reached, _renumber(labels)[1]


def _backwards(sets: _Sets, reached: list[Ints], tokens: Ints) -> Ints:
    """Labels for these tokens that ignore the paths which break off before the token ends."""
    step = sets.stepper(sets.positions.before)
    at, histories = np.full(len(tokens), _EVERYWHERE), np.zeros(len(tokens), np.intp)
    for column in reversed(reached):
        count = tokens.searchsorted(len(column))
        at[:count] = step(at[:count], column[tokens[:count]])
        histories[:count] = 1 + _extend(histories[:count], at[:count])
    return np.where(at == _NOWHERE, -1, histories)


def _extend(histories: Ints, news: Ints) -> Ints:
    return _renumber(histories * (news.max(initial=0) + 1) + news)[1]


def _members(labels: Ints) -> Ints:
    """An index for each label, at which it occurs."""
    members = np.empty(labels.max(initial=-1) + 1, np.intp)
    members[labels] = np.arange(len(labels))
    return members


def _renumber(keys: Ints) -> tuple[Ints, Ints]:
    """The distinct keys, and each key's index among them. A table beats sorting where the keys are dense enough."""
    span = keys.max(initial=0) + 1
    if span > 64 * len(keys):
        return np.unique(keys, return_inverse=True)
    seen, indices = np.zeros(span, bool), np.empty(span, np.intp)
    seen[keys] = True
    distinct = np.flatnonzero(seen)
    indices[distinct] = np.arange(len(distinct))
    return distinct, indices[keys]
