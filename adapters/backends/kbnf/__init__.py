"""The kbnf backend: every kind of grammar but Lark.

kbnf has no EOS. It ends as soon as it has passed a complete match, even in the middle of a token that goes
on to something incomplete. So each sequence runs on two engines that cannot end by themselves:

- the *masker* has one token from each group that the grammar cannot tell apart,
  and a grammar followed by something that never matches;
- the *checker* has the grammar followed by a sentinel, and that sentinel for its only token.
  The text is complete when the sentinel finishes a copy of it.
"""

import math
import secrets
from copy import copy
from itertools import compress
from typing import Any

import kbnf
import numpy as np

from vocabridge.automaton.recursion import can_follow
from vocabridge.backends import NewParser, Parser
from vocabridge.backends.kbnf.engines import fits, new_engine, new_vocabulary
from vocabridge.backends.kbnf.syntax import NEVER, quote
from vocabridge.backends.kbnf.text import KbnfText
from vocabridge.backends.kbnf.token_groups import TokenGroups
from vocabridge.backends.kbnf.whole_characters import with_whole_characters
from vocabridge.readers.source import Source
from vocabridge.vocab.cache import Cache
from vocabridge.vocab.vocabulary import Vocabulary

# Unguessable, so no text can contain it; its first byte occurs once, so it cannot overlap itself.
_SENTINEL = "\x01" + secrets.token_urlsafe(9)

_MASKS_PER_MASKER = 8192  # kbnf never evicts from that cache, so a masker retires after this many masks
_CACHED_ITEMS = 1 << 23  # or sooner, since each cached mask holds a chart that can have every production in it
_REPLAY_SPAN = 512  # kbnf can only go back by replaying; past this many tokens, that starts from a checkpoint
_VOCABULARY_BYTES_PER_TOKEN = 150
_BYTES_PER_LINE = 400


def engine_vocabulary(vocab: Vocabulary) -> Any:
    """The text tokens as a `kbnf.Vocabulary`, for driving kbnf or Formatron directly."""
    return vocab.owned(_engine_vocabulary, _VOCABULARY_BYTES_PER_TOKEN)


def _engine_vocabulary(vocab: Vocabulary) -> Any:
    return new_vocabulary(compress(enumerate(vocab.tokens), vocab.is_text.tolist()))


def compile_grammar(grammar: Source, vocab: Vocabulary) -> NewParser:
    engines = _Engines(grammar, vocab)
    return with_whole_characters(
        lambda: _Parser(engines, engines.unused_masker.copy(), copy(engines.checker)), grammar, vocab
    )


class _Masker:
    """An engine, and how many more masks it may cache."""

    def __init__(self, engine: Any, masks_left: float) -> None:
        self.engine = engine
        self.masks_left = masks_left

    def copy(self) -> "_Masker":
        return _Masker(copy(self.engine), self.masks_left)


class _Engines:
    """What the parsers of one grammar start from. They only copy it, so none of them can spoil it."""

    def __init__(self, grammar: Source, vocab: Vocabulary) -> None:
        def fits_once(terminal: str, max_bytes: int) -> bool:
            return vocab.owned(_regex_sizes).get(
                (terminal, max_bytes), lambda: fits(terminal, max_bytes), len(terminal)
            )

        text = KbnfText(grammar.tree, fits_once)
        self.vocab = vocab
        self.substitutes = text.lowered.substitutes
        self.ends_at_first_match = grammar.ends_at_first_match
        self.checker = new_engine(text.followed_by(quote(_SENTINEL)), new_vocabulary([(0, _SENTINEL.encode())]))
        self.groups = TokenGroups(text.lowered.root, vocab)
        # Where the automaton follows the grammar, kbnf is never asked about a state twice.
        caches_masks = grammar.has_rules and not can_follow(grammar.tree)
        masker = new_engine(text.followed_by(NEVER), new_vocabulary(enumerate(self.groups.tokens)), caches_masks)
        masks = min(_MASKS_PER_MASKER, _CACHED_ITEMS // (len(text.lines) + 1)) if caches_masks else math.inf
        self.unused_masker = _Masker(masker, masks)
        self.mask_words = len(self.groups.tokens) // 64 + 1
        self.size = 2 * text.automaton_bytes + _BYTES_PER_LINE * len(text.lines) + 8 * vocab.size
        self.size += _VOCABULARY_BYTES_PER_TOKEN * len(self.groups.tokens)
        self._spread = Cache()

    def spread(self, group_mask: bytes) -> bytes:
        size = len(group_mask) + self.vocab.size // 8
        return self._spread.get(group_mask, lambda: self.groups.spread(group_mask), size)


def _regex_sizes(vocab: Vocabulary) -> Cache:
    return Cache()


class _Parser(Parser):
    def __init__(self, engines: _Engines, masker: _Masker, checker: Any) -> None:
        self.substitutes, self.shared_bytes = engines.substitutes, engines.size
        self._engines = engines
        self._masker = masker
        self._checker = checker
        self._tokens: list[bytes] = []
        self._checkpoint: tuple[int, _Masker, Any] | None = None
        self._complete: bool | None = None  # found only when asked, which it is not while catching up
        # kbnf writes 64 bits at a time, unchecked.
        self._bits = np.zeros(engines.mask_words, np.uint64)
        self._address = self._bits.ctypes.data

    def mask(self) -> bytes:
        if self._engines.ends_at_first_match and self.can_stop():
            return self._engines.spread(bytes(self._bits.nbytes))
        if not self._masker.masks_left:
            self._masker = self._engines.unused_masker.copy()
            self._masker.engine.try_accept_new_bytes(b"".join(self._tokens))
        self._masker.masks_left -= 1
        self._masker.engine.compute_allowed_token_ids()
        self._masker.engine.fill_torch_bitmask(self._address)
        return self._engines.spread(self._bits.tobytes())

    def accept(self, token_id: int) -> bool:
        token = self._engines.vocab.tokens[token_id]
        self._tokens.append(token)
        try:
            self._feed(token)
        except ValueError:
            return False
        return True

    def can_stop(self) -> bool:
        if self._complete is None:
            self._complete = self._is_complete()
        return self._complete

    def rollback(self, count: int) -> bool:
        del self._tokens[-count:]
        position = len(self._tokens)
        if self._checkpoint and 0 <= position - self._checkpoint[0] < _REPLAY_SPAN:
            start, masker, checker = self._checkpoint
            self._masker, self._checker = masker.copy(), copy(checker)
        else:
            start = 0
            self._masker.engine.reset()  # unlike a checkpoint, this keeps the masks cached since
            self._checker.reset()
        self._feed(b"".join(self._tokens[start:]))
        if position - start >= _REPLAY_SPAN:
            self._checkpoint = position, self._masker.copy(), copy(self._checker)
        return True

    def fork(self) -> Parser:
        fork = _Parser(self._engines, self._masker.copy(), copy(self._checker))
        fork._tokens, fork._checkpoint = self._tokens.copy(), self._checkpoint
        return fork

    def _feed(self, text: bytes) -> None:
        self._checker.try_accept_new_bytes(text)
        self._masker.engine.try_accept_new_bytes(text)
        self._complete = None

    def _is_complete(self) -> bool:
        if self._engines.ends_at_first_match and not self._tokens:
            return False  # KBNF never ends on empty text
        self._checker.compute_allowed_token_ids()
        # A wildcard allows the sentinel too, so the bit alone proves nothing.
        return bool(
            self._checker.check_if_token_is_allowed(0)
            and copy(self._checker).try_accept_new_token(0) == kbnf.AcceptTokenResult.Finished
        )
