"""The mask of a state, put together from the pieces that its lexemes split off."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from vocabridge.automaton.containers import AfterKey
from vocabridge.automaton.heads import OneToken
from vocabridge.automaton.repeats import Repeats
from vocabridge.automaton.stacks import END, State, Thread
from vocabridge.automaton.states import Automaton
from vocabridge.automaton.steps import MANY_THREADS
from vocabridge.automaton.token_sets import Ids, Piece, TokenIndex, TokenSet
from vocabridge.automaton.unique import Item
from vocabridge.masks import Mask, Masks, with_tokens
from vocabridge.tree.json_nodes import AnyValue
from vocabridge.tree.limits import MAX_OPTIONAL_DEPTH, MAX_STEPS_FOR_A_TOKEN, limited_work, spend
from vocabridge.tree.terms import DONE, Term
from vocabridge.vocab.vocabulary import Vocabulary

_MAX_MORE = 24  # tokens beside a mask's bitmap
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{\0"))
_ENTRY_BYTES = 800
_INDEX_BYTES_PER_TOKEN = 200

_Pending = list[tuple[TokenSet, Sequence[Thread]]]


def most_brackets(vocab: Vocabulary) -> int:
    """The most levels of JSON that one token can open."""
    brackets = b"\0".join(vocab.tokens).translate(None, delete=_NOT_BRACKETS)  # no JSON spans a NUL in a token either
    return max(map(len, brackets.split(b"\0")))


class Masker:
    """Get it as `vocab.owned(Masker)`."""

    def __init__(self, vocab: Vocabulary) -> None:
        self.index = vocab.owned(TokenIndex, _INDEX_BYTES_PER_TOKEN)
        self.repeats = Repeats(vocab.tokens, self.index)
        self.through_any_value: dict[Hashable, tuple[list[Piece], list[TokenSet]]] = self.index.cache.table()
        self.shallow_enough = MAX_OPTIONAL_DEPTH - vocab.owned(most_brackets)
        self._masks = vocab.owned(Masks)
        self._tokens = vocab.tokens
        self._eos = Piece(vocab.eos_ids)
        self._named: dict[OneToken, Piece] = self._masks.cache.table()
        self._joined: dict[frozenset[Piece], Mask] = self._masks.cache.table()

    def mask(self, automaton: Automaton, state: State) -> Mask:
        """With the EOS set if the text is complete. Too much work raises `GrammarError`."""
        with _Collection(self, automaton) as found:
            if found.collect(self.index.all, state) and END in state:
                found.pieces.append(self._eos)
        pieces = frozenset(found.pieces)
        mask = self._joined.get(pieces) or self.joined(pieces)
        if len(found.ids) > _MAX_MORE and len(set(found.ids)) > _MAX_MORE:
            mask = self._masks.mask(with_tokens(mask.bitmap.packed, found.ids))
        elif found.ids:
            mask = Mask(mask.bitmap, tuple(set(found.ids)))
        return self._without_repeats(found, state, mask) if found.repeats else mask

    def named_tokens(self, head: OneToken) -> Piece:
        if (piece := self._named.get(head)) is None:
            packed = with_tokens(self._masks.text, head.ids, allowed=False) if head.is_negated else b""
            piece = self._named[head] = Piece(packed=packed) if head.is_negated else Piece(head.ids)
            self._masks.cache.charge(_ENTRY_BYTES + len(packed))
        return piece

    def _without_repeats(self, found: "_Collection", state: State, mask: Mask) -> Mask:
        banned: list[int] = []
        doubtful: set[int] = set()
        for item, certain, possible in found.repeats:
            is_only_thread = len(state) == 1 and item is state[0][0]  # otherwise another may allow the token
            banned += certain if is_only_thread else ()
            doubtful.update(possible, () if is_only_thread else certain)
        with found:
            spend(50 * len(doubtful))
        banned += [i for i in doubtful if mask.allows(i) and not found.automaton.after(state, self._tokens[i])]
        return self._masks.edited(mask, tuple(banned), allowed=False) if banned else mask

    def joined(self, pieces: frozenset[Piece]) -> Mask:
        if known := self._joined.get(pieces):
            return known
        words = np.frombuffer(self._masks.nothing, np.int32).copy()
        for piece in pieces:
            if piece.packed:
                words |= np.frombuffer(piece.packed, np.int32)
        packed = with_tokens(words.tobytes(), [token_id for piece in pieces for token_id in piece.ids])
        mask = self._joined[pieces] = self._masks.mask(packed)
        self._masks.cache.charge(_ENTRY_BYTES)
        return mask


class _Collection(limited_work):
    """The tokens for one mask: `pieces` recur in other grammars, and `ids` are for this one's keys and constants."""

    def __init__(self, masker: Masker, automaton: Automaton) -> None:
        self.limit, self.spent = MAX_STEPS_FOR_A_TOKEN, 0
        self._masker, self.automaton = masker, automaton
        self.pieces: list[Piece] = []
        self.ids: list[int] = []
        self.repeats: tuple[tuple[Item, Ids, list[int]], ...] = ()  # what each unique item bans, and what it might

    def collect(self, tokens: TokenSet, threads: Sequence[Thread]) -> list[TokenSet]:
        """Add the tokens that fit the threads. Return the sets of them that get to the end of the stacks."""
        automaton, expanded = self.automaton, self.automaton.expanded
        pending: _Pending = [(tokens, threads)]
        tried, past_the_end = set(), []
        for tokens, threads in pending:
            for head, stack in threads:
                found: Any
                if head is DONE:
                    past_the_end.append(tokens)
                    continue
                if isinstance(head, Term):
                    found, tails = tokens.by_term.get(head) or tokens.split(head)
                elif type(head) is bytes:
                    if head[0] not in tokens.first_bytes:
                        continue
                    found, tails = tokens.by_word.get(head) or tokens.split_word(head)
                elif type(head) is Item:
                    pending += self._unique_item(head, stack, tokens)
                    continue
                elif type(head) is OneToken:
                    if tokens is self._masker.index.all:
                        self.pieces.append(self._masker.named_tokens(head))
                    continue
                else:
                    pending.append((tokens, head.simplified(automaton, stack, tokens, self.ids)))
                    continue
                if type(found) is Piece:
                    self.pieces.append(found)
                elif found:
                    self.ids += found
                if tails and (tails, stack) not in tried:
                    tried.add((tails, stack))
                    if type(stack) is AfterKey and type(stack.value) is AnyValue:
                        pending += self._any_value(tails, stack, stack.value)
                    else:
                        pending.append((tails, expanded.get(stack) or automaton.expand(stack)))
            if len(pending) > MANY_THREADS:
                spend(1 + len(threads))
        return past_the_end

    def _any_value(self, tokens: TokenSet, stack: AfterKey, value: AnyValue) -> _Pending:
        """Most objects take unlisted keys, and what follows those is the same in all of them."""
        masker, automaton = self._masker, self.automaton
        if stack.depth >= masker.shallow_enough:
            return [(tokens, automaton.expand(stack))]
        found = masker.through_any_value.get((tokens, value.punctuation))
        if found is None:
            alone = _Collection(masker, automaton)
            found = alone.pieces, alone.collect(tokens, automaton.value_alone(value))
            masker.through_any_value[tokens, value.punctuation] = found
            masker.index.cache.charge(_ENTRY_BYTES)
        self.pieces += found[0]
        return [(tails, automaton.expand(stack.after_value(automaton.stacks))) for tails in found[1]]

    def _unique_item(self, item: Item, array: Any, tokens: TokenSet) -> _Pending:
        """Collect the item's tokens as if it could repeat, and note those that would."""
        exits, repeats = self.collect(tokens, item.inner), self._masker.repeats
        certain = repeats.of_earlier_items(item.node, tokens) if item.node else ()
        possible = [token_id for tails in exits for token_id in repeats.of_this_item(item, array, tokens, tails)]
        if certain or possible:
            self.repeats += ((item, certain, possible),)
        return [(tails, self.automaton.expand(array.with_unknown_item(self.automaton.stacks))) for tails in exits]
