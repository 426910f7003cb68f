"""The llguidance backend: JSON Schema, regex, choice, Lark and GBNF."""

import json
from functools import lru_cache

import numpy as np
from llguidance import LLMatcher, LLParserLimits, LLTokenizer, TokenizerWrapper, regex_to_lark
from llguidance.gbnf_to_lark import gbnf_to_lark

from vocabridge.backends import NewParser, Parser
from vocabridge.errors import BackendError, GrammarError
from vocabridge.grammar import Grammar
from vocabridge.vocab.vocabulary import Vocabulary

# Otherwise the mask over forced text holds one canonical token, and its duplicates vanish.
_NO_FORCING = '\n%llguidance {"no_forcing": true}\n'


@lru_cache(maxsize=4)
def engine_vocabulary(vocab: Vocabulary) -> LLTokenizer:
    """The vocabulary as an `LLTokenizer`, with the whole EOS set, for driving llguidance directly."""
    return LLTokenizer(TokenizerWrapper(_Tokens(vocab)), eos_token=list(vocab.eos_ids))


def compile_grammar(grammar: Grammar, vocab: Vocabulary) -> NewParser:
    lark = LLMatcher.grammar_from_lark(_lark(grammar) + _NO_FORCING)
    start = LLMatcher(_without_eos(vocab), lark, log_level=0, limits=LLParserLimits(verbose_errors=False))
    if start.is_error():
        raise GrammarError(f"invalid {grammar.kind} grammar: {start.get_error()}")
    return lambda: _Parser(start.deep_copy())


@lru_cache(maxsize=4)
def _without_eos(vocab: Vocabulary) -> LLTokenizer:
    """With llguidance's EOS past the end of the logits, the real ones appear only where a grammar names them."""
    tokens = _Tokens(vocab)
    tokens.tokens.append(b"")
    tokens.eos_token_id = vocab.size
    return LLTokenizer(TokenizerWrapper(tokens))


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
            return gbnf_to_lark(grammar.source)
        case "regex":
            if (len(grammar.source) - len(grammar.source.rstrip("\\"))) % 2:  # llguidance would drop it unasked
                raise GrammarError("invalid regex grammar: it ends with a lone backslash")
            return f"start: /{regex_to_lark(grammar.source, '')}/" if grammar.source else 'start: ""'
        case "choice":
            # Lark strings are JSON strings, except that DEL must be escaped.
            options = (json.dumps(option, ensure_ascii=False) for option in json.loads(grammar.source))
            return "start: " + " | ".join(options).replace("\x7f", r"\u007f")
        case "json_schema":
            return f"start: %json {_json_schema(grammar)}"
    raise GrammarError(f"llguidance cannot run a {grammar.kind} grammar; use backend='kbnf'")


def _json_schema(grammar: Grammar) -> str:
    schema = json.loads(grammar.source)
    if isinstance(schema, bool):
        schema = {"allOf": [schema]}
    whitespace = rf"[ \t\r\n]{{1,{grammar.max_whitespace}}}" if grammar.max_whitespace else None
    # This replaces the schema's own options, which could switch off keywords or the bound on whitespace.
    options = {"whitespace_pattern": whitespace, "whitespace_flexible": bool(whitespace)}
    return json.dumps(schema | {"x-guidance": options})


class _Parser(Parser):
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
        return self._matcher.rollback(count)

    def fork(self) -> Parser:
        return _Parser(self._matcher.deep_copy())
