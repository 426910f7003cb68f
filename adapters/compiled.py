"""Compiled grammars, and the bounded caches through which sequences share them and their masks."""

from functools import lru_cache
from itertools import count

from vocabridge.backends import BACKENDS, NewParser
from vocabridge.errors import INTERRUPTS, Error, GrammarError, UsageError
from vocabridge.grammar import Grammar
from vocabridge.masks import interned, pack, with_tokens
from vocabridge.vocab.vocabulary import Vocabulary

_serials = count()


class State:
    """What is known about one place in a grammar. The first sequence to get there fills it in."""

    __slots__ = ("can_stop", "mask", "serial")

    def __init__(self) -> None:
        self.serial = next(_serials)
        self.can_stop: bool | None = None  # None until a backend has accepted the way here
        self.mask: bytes | None = None


@lru_cache(maxsize=1024)
def state_after(serial: int, token_id: int) -> State:
    """The state that a token leads to. Keyed by serial, so that a state keeps no other one alive."""
    return State()


class CompiledGrammar:
    def __init__(self, grammar: Grammar, vocab: Vocabulary, backend: str) -> None:
        compile_grammar = BACKENDS[backend]
        self.vocab = vocab
        self.start = State()
        try:
            self.new_parser: NewParser = compile_grammar(grammar, vocab)
            self.start.can_stop = self.new_parser().can_stop()
        except (Error, *INTERRUPTS):
            raise
        except BaseException as error:
            raise GrammarError(f"{backend} cannot compile the {grammar.kind} grammar: {error}") from error
        # Only Lark can name a special token on purpose. Anywhere else, one in a mask is the backend's mistake.
        self.matchable = interned(pack(vocab.is_used if grammar.kind == "lark" else vocab.is_text))
        self.empty_mask = interned(bytes(len(self.matchable)))
        self.eos_mask = interned(with_tokens(self.empty_mask, vocab.eos_ids))


_cache = lru_cache(maxsize=32)(CompiledGrammar)


def compile_once(grammar: Grammar, vocab: Vocabulary, backend: str) -> CompiledGrammar:
    # How the result is parsed makes no difference to the backend.
    return _cache(Grammar(grammar.kind, grammar.source, grammar.max_whitespace), vocab, backend)


def set_cache_size(grammars: int) -> None:
    """Empty the cache of compiled grammars and set how many it keeps. Live constraints keep working."""
    global _cache
    if not isinstance(grammars, int) or grammars < 0:
        raise UsageError(f"the cache size must be an int of 0 or more, not {grammars!r}")
    _cache = lru_cache(maxsize=grammars)(CompiledGrammar)
