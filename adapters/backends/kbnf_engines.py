"""Build kbnf's own objects, with the settings under which its masks are right."""

import logging
import threading
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

import kbnf

from vocabridge.errors import GrammarError
from vocabridge.kbnf_source import charsets
from vocabridge.kbnf_source.expressions import Opaque
from vocabridge.kbnf_source.productions import MAX_AUTOMATON_BYTES
from vocabridge.kbnf_source.syntax import quote


def new_vocabulary(tokens: Iterable[tuple[int, bytes]]) -> Any:
    """Build one without kbnf's warnings about duplicates and absent bytes, both of which are normal."""
    thread = threading.get_ident()
    logger = logging.getLogger("kbnf.vocabulary")

    def from_elsewhere(record: logging.LogRecord) -> bool:
        return record.thread != thread

    logger.addFilter(from_elsewhere)
    try:
        return kbnf.Vocabulary({token_id: kbnf.Token(token) for token_id, token in tokens}, {})
    finally:
        logger.removeFilter(from_elsewhere)


def new_engine(source: str, vocabulary: Any, cache_masks: bool = False, max_bytes: int | None = None) -> Any:
    config = kbnf.Config()
    engine_config, regex_config = config.engine_config, config.regex_config
    engine_config.cache_enabled = cache_masks
    regex_config.max_memory_usage = max_bytes
    # Its token tables cost a pass over the vocabulary for each state of each regex, and can lose tokens.
    regex_config.min_tokens_required_for_eager_regex_cache = None
    config.engine_config, config.regex_config = engine_config, regex_config
    try:
        return kbnf.InternalEngine(source, vocabulary, config)
    except ValueError as error:
        # A malformed regex is reported as a dump of its parser's stack.
        cause = f"invalid regex in {source:.200}" if "VerboseError" in str(error) else error
        raise GrammarError(f"kbnf cannot compile the grammar: {cause}") from error


@lru_cache(maxsize=1024)
def measure(terminal: str) -> int | None:
    """A bound on the bytes that a regex's automaton needs, or None if it needs too many."""
    for max_bytes in (MAX_AUTOMATON_BYTES >> shift for shift in (6, 4, 2, 0)):
        try:
            new_engine(f"start ::= {terminal};", _ascii(), max_bytes=max_bytes)
            return max_bytes
        except GrammarError as error:
            if "exceeded" not in str(error):
                raise
    return None


def ascii_ranges(character: Opaque) -> charsets.Ranges:
    """The part of a class that is ASCII."""
    return _ascii_ranges(character.source)


@lru_cache(maxsize=256)
def _ascii_ranges(pattern: str) -> charsets.Ranges:
    engine = new_engine(f"start ::= #{quote(pattern)};", _ascii())
    engine.compute_allowed_token_ids()
    return charsets.of(map(chr, engine.get_allowed_token_ids_from_last_computation()))


@cache
def _ascii() -> Any:
    return new_vocabulary((code, bytes([code])) for code in range(128))
