"""Find the text that a grammar forces. It needs only masks, so it works on every backend."""

import codecs
from typing import Literal, Protocol

from vocabridge.errors import BackendError, TokenRejected
from vocabridge.masks import Mask, allowed_ids
from vocabridge.vocab.vocabulary import Vocabulary

MAX_FORCED_BYTES = 256  # for one call; a grammar can force any amount


class _Matcher(Protocol):
    vocab: Vocabulary

    @property
    def position(self) -> int: ...

    @property
    def can_stop(self) -> bool: ...

    def shared_mask(self) -> Mask: ...

    def accept_token(self, token_id: int) -> None: ...

    def rollback(self, count: int) -> None: ...


def forced_tokens(matcher: _Matcher) -> list[int]:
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


def _options(matcher: _Matcher) -> list[bytes]:
    """The bytes of each allowed token, shortest first. Empty if the next byte is open or not text."""
    if matcher.can_stop:
        return []
    vocab, (bitmap, more) = matcher.vocab, matcher.shared_mask()
    if (ids := bitmap.form(_ids_unless_open, vocab)) is False:
        return []
    options = sorted((vocab.tokens[token_id] for token_id in (*ids, *more)), key=len)
    return options if len({option[0] for option in options}) == 1 else []


def _ids_unless_open(packed: bytes, vocab: Vocabulary) -> list[int] | Literal[False]:
    for part in (packed[:16], packed[:128], packed):  # a wide choice shows among the first IDs, and is slow to list
        ids: list[int] = allowed_ids(part).tolist()
        if len({vocab.tokens[token_id][0] for token_id in ids}) > 1 or not vocab.is_text[ids].all():
            return False
    return ids


def _forced_text(matcher: _Matcher) -> bytes:
    text = b""
    while len(text) < MAX_FORCED_BYTES and (options := _options(matcher)):
        if not all(option.startswith(options[0]) for option in options):
            break
        _accept(matcher, options[0])
        text += options[0]
    return text


def _longest_tokens(matcher: _Matcher, text: bytes) -> list[int]:
    ids = []
    while text and (options := _options(matcher)) and text.startswith(options[-1]):
        ids.append(_accept(matcher, options[-1]))
        text = text[len(options[-1]) :]
    return ids


def _accept(matcher: _Matcher, token: bytes) -> int:
    token_id = matcher.vocab.text_id(token)
    assert token_id is not None
    matcher.accept_token(token_id)
    return token_id


def _ends_inside_character(text: bytes) -> bool:
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    decoder.decode(text)
    return bool(decoder.getstate()[0])
