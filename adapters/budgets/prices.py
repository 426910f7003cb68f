"""The price of each token in a state: how many more tokens the cheapest ending takes after it.

It walks the grammar as a mask does, but keeps tokens apart by what they leave to be written. In a string, `cat` leaves
`"` and the rest of the stack, while `",` also commits the text to another member.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from vocabridge.automaton.heads import AnyKey, OneToken, Words
from vocabridge.automaton.masks import Masker
from vocabridge.automaton.new_keys import NewKey
from vocabridge.automaton.stacks import State, Thread
from vocabridge.automaton.states import Automaton
from vocabridge.automaton.token_sets import Piece, TokenSet
from vocabridge.automaton.unique import Item
from vocabridge.budgets.distances import after_item, unpacked
from vocabridge.budgets.lexeme_endings import LexemeEndings
from vocabridge.budgets.plans import Planner
from vocabridge.masks import allowed_ids
from vocabridge.tree.limits import limited_work, spend
from vocabridge.tree.terms import DONE, Term
from vocabridge.vocab.vocabulary import Vocabulary

_SLACK = 3  # tokens, for making a key or an item differ from one that is taken
_FEW_TOKENS = 600  # and so worth pricing one by one, where a taken item may leave only long ones
_ENTRY_BYTES = 100


class Prices(NamedTuple):
    """A token may be in several pieces, and then costs the least of them."""

    highest: float
    pieces: dict[Piece, float]


class Pricer:
    """For one automaton. Too much work raises `GrammarError`."""

    def __init__(self, automaton: Automaton, vocab: Vocabulary, stop_ids: frozenset[int]) -> None:
        self.automaton, self.masker, self.tokens = automaton, vocab.owned(Masker), vocab.tokens
        self.endings = vocab.owned(_lexeme_endings)
        self._known: dict[Hashable, Prices] = automaton.cache.table()
        with limited_work():
            self.planner = Planner(automaton, self.masker.index, self.endings, stop_ids)

    def prices(self, state: State, tokens: TokenSet | None = None) -> Prices:
        """Of all tokens, or of a set with its own texts."""
        key = state if tokens is None else (state, tokens)
        if (found := self._known.get(key)) is None:
            with limited_work():
                walk = _Walk(self)
                walk.visit(tokens or self.masker.index.all, state, 0)
                pieces = (walk.has_listed_items and tokens is None and self._one_by_one(state)) or walk.pieces
            found = self._known[key] = Prices(max(pieces.values(), default=0), pieces)
            self.automaton.cache.charge(_ENTRY_BYTES * (3 + len(pieces)))
        return found

    def _one_by_one(self, state: State) -> dict[Piece, float] | None:
        ids = allowed_ids(self.masker.mask(self.automaton, state).to_bytes())
        if len(ids) > _FEW_TOKENS:
            return None
        by_price = defaultdict(list)
        for token_id in ids.tolist():
            if following := self.automaton.after_token(state, token_id, self.tokens[token_id]):
                by_price[self.planner.of_state(following).length].append(token_id)
        return {Piece(tuple(its_ids)): price for price, its_ids in by_price.items()}


class _Walk:
    def __init__(self, pricer: Pricer) -> None:
        self._pricer, self._automaton, self._planner = pricer, pricer.automaton, pricer.planner
        self._index = pricer.masker.index
        self._tried: dict[Hashable, list[TokenSet]] = {}
        self.pieces: dict[Piece, float] = {}
        self.has_listed_items = False  # whether unique items come from a list of constants
        self._items_open = 0

    def visit(self, tokens: TokenSet, threads: Iterable[Thread], extra: float) -> list[TokenSet]:
        """Price the tokens that fit the threads, each `extra` higher. Return those that run past the stacks' end."""
        past_the_end = []
        for thread in threads:
            head, stack = thread
            spend(2)
            if head is DONE:
                past_the_end.append(tokens)
            elif isinstance(head, Term):
                for text, more, piece in self._pricer.endings.groups(tokens, head):
                    self._add(piece, self._planner.before(text, self._planner.of_stack(stack)).length + more + extra)
                past_the_end += self._go_on((tokens.by_term.get(head) or tokens.split(head))[1], stack, extra)
            elif isinstance(head, bytes | Words):
                past_the_end += self._words(tokens, thread, extra)
            elif isinstance(head, OneToken):
                if tokens is self._index.all:
                    self._add(self._pricer.masker.named_tokens(head), self._planner.of_stack(stack).length + extra)
            elif isinstance(head, Item):
                past_the_end += self._item(tokens, head, stack, extra)
            elif isinstance(head, AnyKey):
                past_the_end += self.visit(tokens, head.simplified(self._automaton, stack, tokens, []), extra + _SLACK)
            else:
                slack = _SLACK if isinstance(head, NewKey) else 0
                past_the_end += self.visit(tokens, unpacked(self._automaton, thread), extra + slack)
        return past_the_end

    def _go_on(self, tails: TokenSet | None, stack: Any, extra: float) -> list[TokenSet]:
        if not tails or (tails, stack, extra) in self._tried:
            return self._tried.get((tails, stack, extra), [])
        self._tried[tails, stack, extra] = []
        found = self._tried[tails, stack, extra] = list(set(self.visit(tails, self._automaton.expand(stack), extra)))
        return found

    def _words(self, tokens: TokenSet, thread: Thread, extra: float) -> list[TokenSet]:
        """A token that begins several words has the price of the one nearest to the end, as its plan will."""
        self.has_listed_items |= self._items_open > 0
        words = [each for each in unpacked(self._automaton, thread) if each[0][0] in tokens.first_bytes]
        ids_by_text, priced, past_the_end = tokens.listing.ids_by_text if words else {}, set(), []
        for word, stack in sorted(words, key=self._planner.distances.of_thread) if len(words) > 1 else words:
            for end in range(1, min(len(word), self._index.lexemes.reach) + 1):
                if (start := word[:end]) not in priced and (piece := self._index.piece(ids_by_text.get(start, ()))):
                    priced.add(start)
                    self._add(piece, self._planner.before(word[end:], self._planner.of_stack(stack)).length + extra)
            past_the_end += self._go_on((tokens.by_word.get(word) or tokens.split_word(word))[1], stack, extra)
        return past_the_end

    def _item(self, tokens: TokenSet, item: Item, array: Any, extra: float) -> list[TokenSet]:
        whole, inside = self._planner.of_thread((item, array)).length, self._planner.of_state(item.inner).length
        outside = whole - inside if inside < math.inf else whole
        self._items_open += 1
        exits = self.visit(tokens, item.inner, extra + outside + _SLACK)
        self._items_open -= 1
        following = after_item(self._automaton, array)
        return [each for tails in exits for each in self._go_on(tails, following, max(extra, _SLACK))]

    def _add(self, piece: Piece, price: float) -> None:
        self.pieces[piece] = min(price, self.pieces.get(piece, price))


def _lexeme_endings(vocab: Vocabulary) -> LexemeEndings:
    return LexemeEndings(vocab.owned(Masker).index)
