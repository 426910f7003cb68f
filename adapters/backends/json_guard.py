r"""For a JSON parser that cannot: bound the whitespace between elements, and ban the escapes `\u` and `\/`."""

import re
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from vocabridge.backends import Parser
from vocabridge.masks import pack
from vocabridge.vocab.vocabulary import Vocabulary

# The shortest JSON that leaves a reader in the same position: between elements, in a string, or in an escape.
_CONTEXTS = _BETWEEN, _IN_STRING, _IN_ESCAPE = b"", b'"', b'"\\'
_STRING = re.compile(rb'"(?:[^"\\]|\\.)*(?:(")|(\\)?\Z)', re.DOTALL)
_RUN = re.compile(rb"[ \t\r\n]+")
_BANNED_ESCAPE = re.compile(rb"(?:[^\\]|\\[^u/])*\\[u/]")
_SPACES = b" \t\r\n"

_State = tuple[bytes, int]  # a context, and the length of the whitespace that the text ends with


class JsonGuard:
    def __init__(self, vocab: Vocabulary, limit: int, bans_escapes: bool) -> None:
        self.vocab = vocab
        self._limit = limit
        self._bans_escapes = bans_escapes
        self.allowed = lru_cache(maxsize=128)(self._allowed)

    def wrap(self, parser: Parser) -> Parser:
        return _GuardedParser(self, parser, [(_BETWEEN, 0)])

    def _allowed(self, state: _State) -> NDArray[np.uint8]:
        context, run = state
        leading, longest = _runs(self.vocab)
        fits = (longest[context] <= self._limit) & (leading <= self._limit - run if context == _BETWEEN else True)
        if self._bans_escapes:
            fits[_escaping(self.vocab, context == _IN_ESCAPE)] = False
        return np.frombuffer(pack(fits), np.uint8)


class _GuardedParser(Parser):
    shares_states = True

    def __init__(self, guard: JsonGuard, parser: Parser, states: list[_State]) -> None:
        self._guard, self._parser, self._states = guard, parser, states

    def mask(self) -> bytes:
        allowed = self._guard.allowed(self._states[-1])
        return (np.frombuffer(self._parser.mask(), np.uint8, len(allowed)) & allowed).tobytes()

    def accept(self, token_id: int) -> bool:
        self._states.append(_after(self._states[-1], self._guard.vocab.tokens[token_id]))
        return self._parser.accept(token_id)

    def can_stop(self) -> bool:
        return self._parser.can_stop()

    def rollback(self, count: int) -> bool:
        del self._states[-count:]
        return self._parser.rollback(count)

    def fork(self) -> Parser | None:
        parser = self._parser.fork()
        return parser and _GuardedParser(self._guard, parser, self._states.copy())


def _after(state: _State, token: bytes) -> _State:
    text = state[0] + b" " * state[1] + token
    for string in _STRING.finditer(text):
        if not string[1]:
            return _IN_ESCAPE if string[2] else _IN_STRING, 0
    return _BETWEEN, len(text) - len(text.rstrip(_SPACES))


@lru_cache(maxsize=4)
def _runs(vocab: Vocabulary) -> tuple[NDArray[np.intp], dict[bytes, NDArray[np.intp]]]:
    """For each token, the whitespace that it begins with, and its longest run outside strings in each context."""
    leading = np.zeros(vocab.size, np.intp)
    longest = {context: leading.copy() for context in _CONTEXTS}
    for token_id, token in enumerate(vocab.tokens[: vocab.size]):
        if _RUN.search(token):
            leading[token_id] = len(token) - len(token.lstrip(_SPACES))
            for context in _CONTEXTS if b'"' in token else [_BETWEEN]:
                runs = _RUN.findall(_STRING.sub(b'""', context + token))
                longest[context][token_id] = max(map(len, runs), default=0)
    return leading, longest


@lru_cache(maxsize=8)
def _escaping(vocab: Vocabulary, in_escape: bool) -> list[int]:
    tokens = enumerate(vocab.tokens[: vocab.size])
    return [token_id for token_id, token in tokens if _BANNED_ESCAPE.match(b"\\" * in_escape + token)]
