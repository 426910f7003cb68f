"""Build kbnf's own objects, with the settings under which its masks are right."""

import logging
import threading
from collections.abc import Iterable
from typing import Any

import kbnf

from vocabridge.errors import GrammarError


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
        # For a bad regex it gives a dump of its parser's stack, or no detail at all.
        is_bad_regex = any(sign in str(error) for sign in ("VerboseError", "building NFA"))
        cause = f"invalid regex in {source.removeprefix('start ::= '):.200}" if is_bad_regex else error
        raise GrammarError(f"kbnf cannot compile the grammar: {cause}") from error


def fits(terminal: str, max_bytes: int) -> bool:
    """Whether kbnf can build a regex's automaton in so many bytes."""
    try:
        new_engine(f"start ::= {terminal};", new_vocabulary([]), max_bytes=max_bytes)
    except GrammarError as error:
        if "exceeded size limit" not in str(error):
            raise
        return False
    return True
