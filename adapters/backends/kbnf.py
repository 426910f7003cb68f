"""The kbnf backend: KBNF, Formatron templates, regex and choice.

kbnf has no EOS. It ends as soon as it has passed a complete match, even in the middle of a token that goes
on to something incomplete. So each sequence runs on two engines that cannot end by themselves:

- the *masker* has the real vocabulary, and a grammar followed by something that never matches;
- the *checker* has the grammar followed by a sentinel, and that sentinel for its only token.
  The text is complete when the sentinel finishes a copy of it.
"""

import logging
import secrets
import threading
from collections import deque
from copy import copy
from functools import lru_cache
from itertools import compress
from typing import Any

import kbnf
import numpy as np

from vocabridge.backends import NewParser, Parser
from vocabridge.errors import GrammarError
from vocabridge.grammar import Grammar
from vocabridge.kbnf_source import to_kbnf
from vocabridge.vocab.vocabulary import Vocabulary

_START = "vocabridge_start_"
_NOTHING = r'#"[^\\s\\S]"'
# Unguessable, so no text can contain it; its first byte occurs once, so it cannot overlap itself.
_SENTINEL = "\x01" + secrets.token_urlsafe(9)

_IDLE_MASKERS = 8  # kept for each grammar, because their mask caches are warm
_MASKS_PER_MASKER = 8192  # kbnf never evicts from that cache, so a masker retires after this many masks
_REPLAY_SPAN = 512  # kbnf can only go back by replaying; past this many tokens, that starts from a checkpoint


@lru_cache(maxsize=4)
def engine_vocabulary(vocab: Vocabulary) -> Any:
    """The text tokens as a `kbnf.Vocabulary`, for driving kbnf or Formatron directly."""
    is_text = vocab.is_text.tolist()
    ids = compress(range(vocab.size), is_text)
    return _new_vocabulary(dict(zip(ids, map(kbnf.Token, compress(vocab.tokens, is_text)), strict=True)))


def compile_grammar(grammar: Grammar, vocab: Vocabulary) -> NewParser:
    engines = _Engines(grammar, vocab)
    return lambda: _Parser(engines, engines.take_masker(), copy(engines.checker))


def _new_vocabulary(tokens: dict[int, Any]) -> Any:
    """Build one without kbnf's warnings about duplicates and absent bytes, both of which are normal."""
    thread = threading.get_ident()
    logger = logging.getLogger("kbnf.vocabulary")

    def from_elsewhere(record: logging.LogRecord) -> bool:
        return record.thread != thread

    logger.addFilter(from_elsewhere)
    try:
        return kbnf.Vocabulary(tokens, {})
    finally:
        logger.removeFilter(from_elsewhere)


def _new_engine(source: str, ending: str, vocabulary: Any, cache_masks: bool) -> Any:
    config = kbnf.Config()
    config.start_nonterminal = _START
    engine_config, regex_config = config.engine_config, config.regex_config
    engine_config.cache_enabled = cache_masks
    # kbnf's per-regex token tables lose tokens at the end of a complement (#ex), and also when they are
    # combined with its cache of rejected prefixes.
    regex_tables = cache_masks and "#ex" not in source
    engine_config.rejected_token_prefix_cache_enabled = not regex_tables
    if not regex_tables:
        regex_config.min_tokens_required_for_eager_regex_cache = None
    config.engine_config, config.regex_config = engine_config, regex_config
    try:
        return kbnf.InternalEngine(f"{_START} ::= start {ending};\n{source}", vocabulary, config)
    except ValueError as error:
        raise GrammarError(f"kbnf cannot compile the grammar: {error}") from error


class _Masker:
    """An engine, and how many more masks it may cache."""

    def __init__(self, engine: Any, masks_left: int = _MASKS_PER_MASKER) -> None:
        self.engine = engine
        self.masks_left = masks_left

    def copy(self) -> "_Masker":
        return _Masker(copy(self.engine), self.masks_left)


class _Engines:
    """What the parsers of one grammar share."""

    def __init__(self, grammar: Grammar, vocab: Vocabulary) -> None:
        source = to_kbnf(grammar)
        self.vocab = vocab
        self.ends_at_first_match = grammar.kind == "kbnf"
        sentinel = _new_vocabulary({0: kbnf.Token(_SENTINEL.encode())})
        self.checker = _new_engine(source, f'"{_SENTINEL}"', sentinel, cache_masks=False)
        self.unused_masker = _Masker(_new_engine(source, _NOTHING, engine_vocabulary(vocab), cache_masks=True))
        self.idle_maskers: deque[_Masker] = deque(maxlen=_IDLE_MASKERS)

    def take_masker(self) -> _Masker:
        try:
            masker = self.idle_maskers.pop()
        except IndexError:
            return self.unused_masker.copy()
        masker.engine.reset()
        return masker


class _Parser(Parser):
    def __init__(self, engines: _Engines, masker: _Masker, checker: Any) -> None:
        self._engines = engines
        self._masker = masker
        self._checker = checker
        self._tokens: list[bytes] = []
        self._checkpoint: tuple[int, _Masker, Any] | None = None
        self._complete = self._is_complete()
        # kbnf writes 64 bits at a time, unchecked.
        self._bits = np.zeros(-(-engines.vocab.size // 64), np.uint64)
        self._address = self._bits.ctypes.data

    def __del__(self) -> None:
        self._engines.idle_maskers.append(self._masker)

    def mask(self) -> bytes:
        if self._complete and self._engines.ends_at_first_match:
            return bytes(self._bits.nbytes)
        if not self._masker.masks_left:
            self._masker = self._engines.unused_masker.copy()
            self._masker.engine.try_accept_new_bytes(b"".join(self._tokens))
        self._masker.masks_left -= 1
        self._masker.engine.compute_allowed_token_ids()
        self._masker.engine.fill_torch_bitmask(self._address)
        return self._bits.tobytes()

    def accept(self, token_id: int) -> bool:
        token = self._engines.vocab.tokens[token_id]
        self._tokens.append(token)
        try:
            self._feed(token)
        except ValueError:
            return False
        return True

    def can_stop(self) -> bool:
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
        fork._tokens, fork._checkpoint, fork._complete = self._tokens.copy(), self._checkpoint, self._complete
        return fork

    def _feed(self, text: bytes) -> None:
        self._checker.try_accept_new_bytes(text)
        self._masker.engine.try_accept_new_bytes(text)
        self._complete = self._is_complete()

    def _is_complete(self) -> bool:
        if self._engines.ends_at_first_match and not self._tokens:
            return False  # KBNF never ends on empty text
        self._checker.compute_allowed_token_ids()
        # A wildcard allows the sentinel too, so the bit alone proves nothing.
        return bool(
            self._checker.check_if_token_is_allowed(0)
            and copy(self._checker).try_accept_new_token(0) == kbnf.AcceptTokenResult.Finished
        )
