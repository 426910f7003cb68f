"""The llguidance backend: JSON Schema, regex, choice, Lark and GBNF."""

import json
import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial

import numpy as np
from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper

from vocabridge.backends import NewParser, Parser
from vocabridge.backends.json_guard import JsonGuard
from vocabridge.backends.llguidance.lark_writer import write_lark
from vocabridge.backends.llguidance_json import IS_OLD, NO_CODE_ESCAPES, prepare_schema
from vocabridge.errors import BackendError, GrammarError
from vocabridge.grammar import Grammar
from vocabridge.readers.gbnf import read_gbnf
from vocabridge.tree.limits import limited_work
from vocabridge.vocab.vocabulary import Vocabulary

# Otherwise the mask over forced text holds one canonical token, and its duplicates vanish.
_NO_FORCING = '\n%llguidance {"no_forcing": true}\n'
# The defaults fail in mid-text on 500 optional properties, and on GBNF that is parsed a character at a time.
_LIMITS = LLParserLimits(max_items_in_row=50_000, step_max_items=10_000_000, verbose_errors=False)
# Sets of tokens that it allows at once. Each is slow to build, and its two others gain nothing.
_SLICES = [rf'[^"\\\x00-\x1F\x7F]{{1,{length}}}' for length in (10, 30)]
# Errors quote the Lark that was compiled, which means nothing to someone who wrote another kind of grammar.
_LARK_EXCERPT = re.compile(r"\A(at )?\d+\(\d+\): |\n +\d+ \|(?s:.*)")
_REGEX_ESCAPES = {"/": r"\/", "\\\n": r"\n"}
_SHALLOW_SOURCE = 4096  # characters; a longer one gets a kilobyte of stack for each, up to 256 MB
_stack_size_lock = threading.Lock()


@lru_cache(maxsize=4)
def engine_vocabulary(vocab: Vocabulary) -> LLTokenizer:
    """The vocabulary as an `LLTokenizer`, with the whole EOS set, for driving llguidance directly."""
    return LLTokenizer(TokenizerWrapper(_Tokens(vocab)), eos_token=list(vocab.eos_ids), slices=_SLICES)


def compile_grammar(grammar: Grammar, vocab: Vocabulary) -> NewParser:
    lark = LLMatcher.grammar_from_lark(_lark(grammar) + _NO_FORCING)
    start = _with_stack_for(lark, partial(LLMatcher, _without_eos(vocab), lark, log_level=0, limits=_LIMITS))
    if start.is_error():
        cause = start.get_error() if grammar.kind == "lark" else _LARK_EXCERPT.sub("", start.get_error())
        raise GrammarError(f"invalid {grammar.kind} grammar: {cause.strip():.1000}")
    if grammar.kind == "json_schema" and IS_OLD:
        guard = JsonGuard(vocab, grammar.max_whitespace, bans_escapes=NO_CODE_ESCAPES in lark)
        return lambda: guard.wrap(_Parser(start.deep_copy()))
    return lambda: _Parser(start.deep_copy())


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


@lru_cache(maxsize=4)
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


def _lark(grammar: Grammar) -> str:
    match grammar.kind:
        case "lark":
            return grammar.source
        case "gbnf":
            with limited_work():
                return write_lark(read_gbnf(grammar.source))
        case "regex":
            if (len(grammar.source) - len(grammar.source.rstrip("\\"))) % 2:  # llguidance would drop it unasked
                raise GrammarError("invalid regex grammar: it ends with a lone backslash")
            # Its own `regex_to_lark` escapes line breaks too, which turns the layout of a (?x) regex into text.
            escaped = re.sub(r"(?s)\\.|/", lambda part: _REGEX_ESCAPES.get(part[0], part[0]), grammar.source)
            return f"start: /{escaped}/" if escaped else 'start: ""'
        case "choice":
            # Lark strings are JSON strings, except that DEL must be escaped.
            options = (json.dumps(option, ensure_ascii=False) for option in json.loads(grammar.source))
            return "start: OPTION\nOPTION: " + " | ".join(options).replace("\x7f", r"\u007f")
        case "json_schema":
            return f"start: %json {prepare_schema(grammar)}"
    raise GrammarError(f"llguidance cannot run a {grammar.kind} grammar; use backend='kbnf'")


class _Parser(Parser):
    shares_states = True

    def __init__(self, matcher: LLMatcher) -> None:
        self._matcher = matcher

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
        return _Parser(self._matcher.deep_copy())
