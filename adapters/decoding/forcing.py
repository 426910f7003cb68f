"""Find the text that a grammar forces. It needs only masks, so it works on every backend."""

import codecs
from functools import lru_cache
from typing import TYPE_CHECKING

from vocabridge.errors import BackendError, TokenRejected
from vocabridge.masks import allowed_ids
from vocabridge.vocab.vocabulary import Vocabulary

if TYPE_CHECKING:
    from vocabridge.matcher import Matcher

MAX_FORCED_BYTES = 256  # for one call; a grammar can force any amount


def forced_tokens(matcher: "Matcher") -> list[int]:
    """The longest tokens for the forced text, up to where one could reach past it, ending on a character."""
    start = matcher.position
    try:
        text = _forced_text(matcher)
        matcher.rollback(matcher.position - start)
        ids = _longest_tokens(matcher, text)
    except (BackendError, TokenRejected):
        ids = []  # forcing is only a short cut; the ordinary path reports or recovers from this
    finally:
        matcher.rollback(matcher.position - start)
    while ids and _ends_inside_character(b"".join(map(matcher.vocab.tokens.__getitem__, ids))):
        ids.pop()
    return ids


def _options(matcher: "Matcher") -> list[bytes]:
    """The bytes of each allowed token, shortest first. Empty if the next byte is open or not text."""
    return [] if matcher.can_stop else _options_in(matcher.packed_mask(), matcher.vocab)


@lru_cache(maxsize=256)
def _options_in(mask: bytes, vocab: Vocabulary) -> list[bytes]:
    for part in (mask[:16], mask[:128], mask):  # a wide choice shows among the first IDs, and is slow to list
        ids = allowed_ids(part)
        options = [vocab.tokens[token_id] for token_id in ids.tolist()]
        if len({option[0] for option in options}) > 1 or not vocab.is_text[ids].all():
            return []
    return sorted(options, key=len)


def _forced_text(matcher: "Matcher") -> bytes:
    text = b""
    while len(text) < MAX_FORCED_BYTES and (options := _options(matcher)):
        if not all(option.startswith(options[0]) for option in options):
            break
        _accept(matcher, options[0])
        text += options[0]
    return text


def _longest_tokens(matcher: "Matcher", text: bytes) -> list[int]:
    ids = []
    while text and (options := _options(matcher)) and text.startswith(options[-1]):
        ids.append(_accept(matcher, options[-1]))
        text = text[len(options[-1]) :]
    return ids


def _accept(matcher: "Matcher", token: bytes) -> int:
    token_id = matcher.vocab.text_id(token)
    assert token_id is not None
    matcher.accept_token(token_id)
    return token_id


def _ends_inside_character(text: bytes) -> bool:
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    decoder.decode(text)
    return bool(decoder.getstate()[0])
