"""Compiled grammars, and the bounded cache through which sequences share them."""

from functools import lru_cache

from vocabridge.backends import BACKENDS, NewParser
from vocabridge.errors import INTERRUPTS, Error, GrammarError, UsageError
from vocabridge.grammar import Grammar
from vocabridge.masks import interned, pack, with_tokens
from vocabridge.states import Trails
from vocabridge.vocab.vocabulary import Vocabulary


class CompiledGrammar:
    def __init__(self, grammar: Grammar, vocab: Vocabulary, backend: str) -> None:
        compile_grammar = BACKENDS[backend]
        self.grammar, self.vocab, self.backend = grammar, vocab, backend
        try:
            self.new_parser: NewParser = compile_grammar(grammar, vocab)
            parser = self.new_parser()
        except (Error, *INTERRUPTS):
            raise
        except BaseException as error:
            raise GrammarError(f"{backend} cannot compile the {grammar.kind} grammar: {error}") from error
        self.places = _places(grammar, vocab) if parser.shares_states else Trails()
        # Only Lark can name a special token on purpose. Anywhere else, one in a mask is the backend's mistake.
        self.matchable = interned(pack(vocab.is_used if grammar.kind == "lark" else vocab.is_text))
        self.empty_mask = interned(bytes(len(self.matchable)))
        self.eos_mask = interned(with_tokens(self.empty_mask, vocab.eos_ids))


def _places(grammar: Grammar, vocab: Vocabulary) -> Trails:
    # Imported here, as they would add a tenth to the time that `import vocabridge` takes.
    if grammar.kind == "json_schema":
        from vocabridge.states.outlines import Outlines

        return Outlines(grammar.source, vocab)
    if grammar.kind == "regex":
        from vocabridge.states.regexes import regex_places

        return regex_places(grammar.source, vocab)
    return Trails()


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
