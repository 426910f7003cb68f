"""Places in a regex, named by the state of its automaton, so that different texts share masks."""

import codecs
from bisect import bisect
from collections.abc import Iterator
from functools import lru_cache

from vocabridge.backends import BACKENDS
from vocabridge.errors import GrammarError
from vocabridge.grammar import Grammar
from vocabridge.masks import allowed_ids
from vocabridge.readers.regex import read_regex
from vocabridge.states import Place, Trails
from vocabridge.tree import charsets, finite
from vocabridge.tree.limits import limited_work, spend
from vocabridge.tree.nodes import Assertion, Node, Opaque
from vocabridge.vocab.vocabulary import Vocabulary

_MAX_STEPS = 20_000  # a few milliseconds; a larger automaton has too many states to meet them again
_ASCII = Vocabulary([*(bytes([code]) for code in range(128)), b""], eos_ids=128)


def regex_places(pattern: str, vocab: Vocabulary) -> Trails:
    try:
        with limited_work(_MAX_STEPS):
            nfa = _PartialNfa()
            return _States(nfa.determinize(nfa.add(read_regex(pattern), nfa.DONE)), vocab)
    except GrammarError:
        return Trails()


class _PartialNfa(finite.Nfa):
    """It has no step for a character beyond ASCII that meets a class such as `\\w`."""

    def __init__(self) -> None:
        super().__init__()
        self._unknown = self._state([])

    def add(self, expr: Node, then: int) -> int:
        if isinstance(expr, Assertion):
            raise GrammarError("an assertion looks at more than a state")
        if not isinstance(expr, Opaque):
            return super().add(expr, then)
        spend(100)
        known = [(low, high, then) for low, high in _ascii_members(expr.source)]
        return self._state([*known, (128, charsets.LAST, self._unknown)])

    def step(self, states: frozenset[int]) -> Iterator[finite.Edge[frozenset[int]]]:
        return (edge for edge in super().step(states) if self._unknown not in edge[2])


@lru_cache(maxsize=256)
def _ascii_members(source: str) -> charsets.Ranges:
    """Only Rust's regex engine knows what a class holds, and llguidance is the quicker way to ask it."""
    mask = BACKENDS["llguidance"](Grammar.regex(source), _ASCII)().mask()
    return charsets.union((code, code) for code in allowed_ids(mask[:16]).tolist())


class _State(Place):
    __slots__ = ("number", "pending")

    def __init__(self, prefix: bytes, number: int, pending: bytes) -> None:
        self.number, self.pending = number, pending  # the start of a character
        self.key = b"%b%d,%b;" % (prefix, number, pending)


class _States(Trails):
    """Where the automaton cannot follow a text, the rest of it is a trail."""

    def __init__(self, automaton: finite.Automaton, vocab: Vocabulary) -> None:
        super().__init__()
        self._edges, self._tokens = automaton.edges, vocab.tokens
        self._prefix = self.start.key
        self.start = _State(self._prefix, 0, b"")

    def after(self, place: Place, token_id: int) -> Place:
        if not isinstance(place, _State):
            return super().after(place, token_id)
        text, used = codecs.utf_8_decode(data := place.pending + self._tokens[token_id], "surrogateescape")
        number = place.number
        for code in map(ord, text):
            edges = self._edges[number]
            index = bisect(edges, (code + 1,))
            if not index or edges[index - 1][1] < code:
                return super().after(place, token_id)
            number = edges[index - 1][2]
        return _State(self._prefix, number, data[used:])
