"""Terms: what is left of a lexeme after some text.

A term's edges say which characters can come next, and which term each leaves. After `a`, the term `ab*|ac|d`
leaves `b*|c`. Equal terms are one object, and their edges are remembered, so the terms that a text reaches are the
states of a finite automaton that is built only as far as it is used.

Every term but `DEAD` matches some text.
"""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import count, pairwise
from typing import Any

from vocabridge.tree import charsets
from vocabridge.tree.charsets import Ranges
from vocabridge.tree.limits import spend
from vocabridge.vocab.cache import Cache, Scratch

Edges = dict["CharSet", "Term"]  # the sets do not overlap, and no term is dead

_numbers = count(0, 256)  # far enough apart that a term's number plus a byte is a key for the pair
_BEYOND_ASCII = (1 << 0x100) - (1 << 0x80)
_TERM_BYTES = 300
_EDGE_BYTES = 80


class Term:
    """`shortest` is the length of its shortest text, and `largest_count` the highest count in a repeat."""

    __slots__ = ("is_final", "largest_count", "number", "shortest")

    def __init__(self, shortest: float, largest_count: int = 0) -> None:
        self.number = next(_numbers)
        self.shortest = shortest
        self.is_final = not shortest
        self.largest_count = largest_count

    def edges(self, terms: Any) -> Edges:
        return {}


DONE, DEAD = Term(0), Term(math.inf)


class CharSet(Term):
    """`first_bytes` has a bit for each ASCII character in the set, and for all other bytes if there are more."""

    __slots__ = ("bounds", "first_bytes", "ranges")

    def __init__(self, ranges: Ranges) -> None:
        super().__init__(1)
        self.ranges = ranges
        self.bounds = tuple([bound for low, high in ranges for bound in (low, high + 1)])
        self.first_bytes = _BEYOND_ASCII if self.bounds[-1] > 0x80 else 0
        for low, high in charsets.within(ranges[:0x80], 0, 0x7F):
            self.first_bytes |= (2 << high) - (1 << low)

    def __contains__(self, code: int) -> bool:
        return bisect(self.bounds, code) % 2 == 1

    def edges(self, terms: "Terms") -> Edges:
        return {self: DONE}


class Chain(Term):
    """One term, then another. The head is never a chain itself."""

    __slots__ = ("head", "tail")

    def __init__(self, head: Term, tail: Term) -> None:
        super().__init__(head.shortest + tail.shortest, max(head.largest_count, tail.largest_count))
        self.head, self.tail = head, tail

    def edges(self, terms: "Terms") -> Edges:
        found = []
        rest: Term = self
        while isinstance(rest, Chain):  # the next character may belong to any link up to one that cannot be empty
            found.append(terms.edges_then(rest.head, rest.tail))
            rest = rest.tail if rest.head.is_final else DONE
        return terms.union([*found, terms.edges(rest)])


class Either(Term):
    __slots__ = ("options",)

    def __init__(self, options: frozenset[Term]) -> None:
        super().__init__(min([each.shortest for each in options]), max([each.largest_count for each in options]))
        self.options = options

    def edges(self, terms: "Terms") -> Edges:
        return terms.union([terms.edges(option) for option in self.options])


class Repeated(Term):
    __slots__ = ("item", "least", "most")

    def __init__(self, item: Term, least: int, most: int | None) -> None:
        super().__init__(least * item.shortest, max(least, most or 0, item.largest_count))
        self.item, self.least, self.most = item, least, most

    def edges(self, terms: "Terms") -> Edges:
        rest = terms.repeated(self.item, max(self.least - 1, 0), self.most and self.most - 1)
        return terms.edges_then(self.item, rest)


class Terms:
    """Makes terms, and remembers what follows from them."""

    def __init__(self, cache: Cache | None = None) -> None:
        self.cache = cache or Scratch()
        self._made: dict[Hashable, Any] = self.cache.table()
        self._edges: dict[Term, Edges] = self.cache.table()
        self._partitions: dict[frozenset[CharSet], dict[CharSet, list[CharSet]]] = self.cache.table()

    def make[T: Term](self, kind: type[T], *fields: Any) -> T:
        key: Any = (kind, *fields)
        term: T | None = self._made.get(key)
        if term is None:
            spend(3)
            term = self._made.setdefault(key, kind(*fields))
            self.cache.charge(_TERM_BYTES)
        return term

    def char(self, code: int) -> CharSet:
        return self.make(CharSet, ((code, code),))

    def chain(self, first: Term, then: Term) -> Term:
        if first is DEAD or then is DEAD:
            return DEAD
        if first is DONE or then is DONE:
            return then if first is DONE else first
        for link in reversed(links(first)):
            then = self.make(Chain, link, then)
        return then

    def either(self, terms: list[Term]) -> Term:
        if len(terms) == 1:
            return terms[0]
        options: set[Term] = set()
        for term in terms:
            if isinstance(term, Either):
                options |= term.options
            elif term is not DEAD:
                options.add(term)
        spend(1 + len(terms) // 2 + len(options))
        if len(counting := [option for option in options if option.largest_count > 1]) > 1:
            options -= _outdone(counting)
        return self.make(Either, frozenset(options)) if len(options) > 1 else next(iter(options), DEAD)

    def repeated(self, item: Term, least: int, most: int | None) -> Term:
        if most == 0 or item is DONE:
            return DONE
        if item is DEAD:
            return DEAD if least else DONE
        return item if least == most == 1 else self.make(Repeated, item, 0 if item.is_final else least, most)

    def edges(self, term: Term) -> Edges:
        found = self._edges.get(term)
        if found is None:
            found = self._edges[term] = term.edges(self)
            spend(2 + len(found))
            self.cache.charge(_TERM_BYTES + _EDGE_BYTES * len(found))
        return found

    def derive(self, term: Term, code: int) -> Term:
        """The term that a character leaves."""
        for chars, rest in self.edges(term).items():
            if code in chars:
                return rest
        return DEAD

    def after(self, term: Term, text: str) -> Term:
        spend(len(text))
        for char in text:
            term = self.derive(term, ord(char))
        return term

    def edges_then(self, term: Term, then: Term) -> Edges:
        """The edges of one term, with another to follow. Any choice stays outermost, where equal options merge."""
        return {
            chars: self.either([self.chain(option, then) for option in rest.options])
            if isinstance(rest, Either)
            else self.chain(rest, then)
            for chars, rest in self.edges(term).items()
        }

    def union(self, all_edges: list[Edges]) -> Edges:
        if len(all_edges := list(filter(None, all_edges))) == 1:
            return all_edges[0]
        return {part: self.either(list(rests.values())) for part, rests in self.overlay(all_edges).items()}

    def overlay(self, all_edges: Sequence[Edges]) -> dict[CharSet, dict[int, Term]]:
        """Separate sets of characters, each with the term that it leaves by each of the edges, by their index."""
        parts = self.partition(frozenset([chars for edges in all_edges for chars in edges]))
        found: dict[CharSet, dict[int, Term]] = defaultdict(dict)
        for index, edges in enumerate(all_edges):
            for chars, rest in edges.items():
                for part in parts[chars]:
                    found[part][index] = rest
        spend(sum(map(len, found.values())))
        return found

    def partition(self, sets: frozenset[CharSet]) -> dict[CharSet, list[CharSet]]:
        """The parts of each set, cut so that none overlap: `[a-m]` and `[k-z]` have the part `[k-m]` in common."""
        found = self._partitions.get(sets)
        if found is None:
            changes = defaultdict(list)  # the sets that begin or end at each code point
            for chars in sets:
                for bound in chars.bounds:
                    changes[bound].append(chars)
            ranges_by_members = defaultdict(list)
            members: frozenset[CharSet] = frozenset()
            for low, end in pairwise(sorted(changes)):
                members = members.symmetric_difference(changes[low])
                spend(1 + len(members) // 8)
                if members:
                    ranges_by_members[members].append((low, end - 1))
            found = {chars: [] for chars in sets}
            for members, ranges in ranges_by_members.items():
                part = self.make(CharSet, tuple(ranges))
                for chars in members:
                    found[chars].append(part)
            self._partitions[sets] = found
            self.cache.charge(_EDGE_BYTES * (len(changes) + sum(map(len, found.values()))))
        return found


def links(term: Term) -> list[Term]:
    """The terms that make up a chain."""
    found = []
    while isinstance(term, Chain):
        found.append(term.head)
        term = term.tail
    spend(len(found))
    return found if term is DONE else [*found, term]


def _outdone(options: list[Term]) -> set[Term]:
    """The options that another one includes by allowing more repeats, as `a{0,5}b` includes `a{0,3}b`.

    Without this, `(a+ ?){1,40}` would keep an option for each way to count the words so far.
    """
    by_shape = defaultdict(list)
    for option in options:
        shape: list[Hashable] = []
        limits = []
        for link in links(option):
            if isinstance(link, Repeated):
                shape.append((link.item, link.least))
                limits.append(math.inf if link.most is None else link.most)
            else:
                shape.append(link)
        by_shape[tuple(shape)].append((limits, option))
    outdone = set()
    for rivals in by_shape.values():
        best: list[list[float]] = []
        for limits, option in sorted(rivals, key=lambda rival: rival[0], reverse=True):
            spend(2 + len(best))
            if any(all(low <= high for low, high in zip(limits, other, strict=True)) for other in best):
                outdone.add(option)
            else:
                best.append(limits)
    return outdone
