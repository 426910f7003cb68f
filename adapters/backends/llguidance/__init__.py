"""The llguidance backend: every kind of grammar but KBNF."""

import re
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper

from vocabridge.backends import NewParser, Parser
from vocabridge.backends.llguidance.lark_writer import write_lark
from vocabridge.backends.llguidance.lexing import choose_lexemes
from vocabridge.backends.llguidance.lowering import ByCharacter, LarkLowering
from vocabridge.backends.llguidance.user_lark import prepared
from vocabridge.errors import BackendError, GrammarError
from vocabridge.readers.json_schema.values import read_schema
from vocabridge.readers.source import Source
from vocabridge.tree.limits import limited_work
from vocabridge.tree.nodes import Node
from vocabridge.vocab.vocabulary import Vocabulary

# Otherwise the mask over forced text holds one canonical token, and its duplicates vanish.
_NO_FORCING = '\n%llguidance {"no_forcing": true}\n'
# The defaults fail in mid-text on 500 optional properties, on GBNF that is parsed a character at a time,
# and on repeats of repeats.
_LIMITS = LLParserLimits(
    max_items_in_row=50_000, step_max_items=10_000_000, step_lexer_fuel=20_000_000, verbose_errors=False
)
# Sets of tokens that it allows at once. Each is slow to build, and its two others gain nothing.
_SLICES = [rf'[^"\\\x00-\x1F\x7F]{{1,{length}}}' for length in (10, 30)]
# Errors quote the Lark that was compiled, which means nothing to someone who wrote another kind of grammar.
_LARK_EXCERPT = re.compile(r"\A(at )?\d+\(\d+\): |\n +\d+ \|(?s:.*)")
_TOKENIZER_BYTES_PER_TOKEN = 300
_SHALLOW_SOURCE = 4096  # characters; a longer one gets a kilobyte of stack for each, up to 256 MB
_stack_size_lock = threading.Lock()


def engine_vocabulary(vocab: Vocabulary) -> LLTokenizer:
    """The vocabulary as an `LLTokenizer`, with the whole EOS set, for driving llguidance directly."""
    return vocab.owned(_with_eos, _TOKENIZER_BYTES_PER_TOKEN)


def compile_grammar(grammar: Source, vocab: Vocabulary) -> NewParser:
    lark, substitutes = _lark(grammar, vocab)
    lark = LLMatcher.grammar_from_lark(lark + _NO_FORCING)
    tokenizer = vocab.owned(_without_eos, _TOKENIZER_BYTES_PER_TOKEN)
    start = _with_stack_for(lark, partial(LLMatcher, tokenizer, lark, log_level=0, limits=_LIMITS))
    if start.is_error():
        if grammar.kind == "lark":
            raise GrammarError(f"invalid lark grammar: {start.get_error().strip():.1000}")
        cause = _LARK_EXCERPT.sub("", start.get_error()).strip()
        raise GrammarError(f"the {grammar.kind} grammar is past llguidance's limits: {cause:.1000}")
    return lambda: _Parser(start.deep_copy(), substitutes)


def _with_stack_for(source: str, compile_source: Callable[[], LLMatcher]) -> LLMatcher:
    """llguidance recurses along each chain of references, and a stack overflow would end the process."""
    if len(source) < _SHALLOW_SOURCE:
        return compile_source()
    with ThreadPoolExecutor(1) as thread:
        with _stack_size_lock:
            previous = threading.stack_size((min(len(source) >> 10, 256) + 8) << 20)
            try:
                compiled = thread.submit(compile_source)
            finally:
                threading.stack_size(previous)
        return compiled.result()


def _with_eos(vocab: Vocabulary) -> LLTokenizer:
    return LLTokenizer(TokenizerWrapper(_Tokens(vocab)), eos_token=list(vocab.eos_ids), slices=_SLICES)


def _without_eos(vocab: Vocabulary) -> LLTokenizer:
    """With llguidance's EOS past the end of the logits, the real ones appear only where a grammar names them."""
    tokens = _Tokens(vocab)
    tokens.tokens.append(b"")
    tokens.eos_token_id = vocab.size
    return LLTokenizer(TokenizerWrapper(tokens), slices=_SLICES)


class _Tokens:
    """What `TokenizerWrapper` reads."""

    def __init__(self, vocab: Vocabulary) -> None:
        self._vocab = vocab
        self.bos_token_id = None
        self.eos_token_id = vocab.eos_ids[0]
        self.special_token_ids = np.flatnonzero(vocab.is_used & ~vocab.is_text).tolist()
        # FF is llguidance's mark for a special token. It is never part of UTF-8, so no text is lost.
        self.tokens = [b"" if 0xFF in token else token for token in vocab.tokens[: vocab.size]]
        self.tokens += [b""] * (vocab.size - len(vocab))

    def __call__(self, text: str) -> list[int]:
        return self._vocab.spell(text.encode()) or []


def _lark(grammar: Source, vocab: Vocabulary) -> tuple[str, Mapping[Node, Node] | None]:
    """The grammar in Lark, and the nodes that this narrows, if it is written from a tree."""

    def write_schema(schema: str) -> str:
        return write_lark(LarkLowering(read_schema(schema, grammar.punctuation), is_json=True).root)

    if grammar.kind == "kbnf":
        raise GrammarError("llguidance cannot run a kbnf grammar; use backend='kbnf'")
    with limited_work():
        if grammar.kind == "lark":
            return prepared(grammar.source, write_schema, vocab), None
        if grammar.has_rules or grammar.is_composed:
            plain = ByCharacter(grammar.tree)
            return write_lark(plain.root, *choose_lexemes(plain.root), vocab), plain.substitutes
        lowered = LarkLowering(grammar.tree, is_json=grammar.kind == "json_schema")
        return write_lark(lowered.root), lowered.substitutes


class _Parser(Parser):
    def __init__(self, matcher: LLMatcher, substitutes: Mapping[Node, Node] | None) -> None:
        self._matcher, self.substitutes = matcher, substitutes

    def mask(self) -> bytes:
        mask = self._matcher.compute_bitmask()
        # An error looks like the end of the text unless it is asked for. An empty mask is for the caller to report.
        if self._matcher.is_error() and "NoExtensionBias" not in self._matcher.get_error():
            raise BackendError(self._matcher.get_error())
        return mask

    def accept(self, token_id: int) -> bool:
        return self._matcher.consume_token(token_id)

    def can_stop(self) -> bool:
        return self._matcher.is_accepting()

    def rollback(self, count: int) -> bool:
        if not self._matcher.rollback(count):
            return False
        # Its last mask is kept by depth and lexer state, so another text of the same depth would be given it.
        self._matcher.compute_bitmask()
        return True

    def fork(self) -> Parser:
        return _Parser(self._matcher.deep_copy(), self.substitutes)
