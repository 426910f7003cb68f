"""Turn a regex with lookaheads and lookbehinds into a finite automaton.

A path through the regex that passes a lookahead takes on a duty: the lookahead's own paths, which read the same
characters from then on. In `(?!ab)[a-z]+`, after `a`, the one path has the duty that `b` must not follow.
A lookbehind is a search that runs beside the regex from the start.
"""

from collections.abc import Iterator
from typing import NamedTuple

from vocabridge.errors import GrammarError
from vocabridge.tree import finite
from vocabridge.tree.charsets import Ranges
from vocabridge.tree.limits import check, spend
from vocabridge.tree.node_terms import NodeTerms
from vocabridge.tree.nodes import ANY, ANY_TEXT, Chars, Look, Node, Text, reachable, seq, walk
from vocabridge.tree.terms import DEAD, CharSet, Term

_FIRST_MARK = 0xD800  # each look stands in its term as a surrogate, which no text holds
_MAX_LOOKS = 1024


class _Path(NamedTuple):
    term: Term
    duties: frozenset[tuple[Look, frozenset["_Path"]]] = frozenset()


_Paths = frozenset[_Path]
_State = tuple[_Paths, tuple[_Paths, ...]]  # the regex's paths, and those of each lookbehind


def without_looks(root: Node) -> Node:
    nodes = walk(root)
    looks = [node for node in nodes if isinstance(node, Look)]
    return _Resolver(nodes, looks).resolve(root) if looks else root


class _Resolver(NodeTerms):
    def __init__(self, nodes: list[Node], looks: list[Look]) -> None:
        super().__init__()
        check(len(looks), _MAX_LOOKS, "the number of lookarounds")
        self._marks = {look: mark for mark, look in enumerate(looks, _FIRST_MARK)}
        self._looks = {mark: look for look, mark in self._marks.items()}
        # Inner ones come first, since an outer one asks what they found.
        self._behinds = sorted((look for look in looks if look.is_behind), key=lambda look: len(walk(look)))
        if any(isinstance(inner, Look) and not inner.is_behind for look in self._behinds for inner in walk(look)):
            raise GrammarError("a lookahead, `$` or `\\b` inside a lookbehind is not supported")
        self._aheads = {look: self.of(seq(look.item, ANY_TEXT)) for look in looks if not look.is_behind}
        self._fulfilled = _Path(self.of(ANY_TEXT))
        sets = {self.make(CharSet, node.ranges) for node in [ANY, *nodes] if isinstance(node, Chars)}
        sets.update(self.char(ord(char)) for node in nodes if isinstance(node, Text) for char in node.text)
        self._alphabet = self.partition(frozenset(sets))[self.make(CharSet, ANY.ranges)]

    def convert(self, node: Node) -> Term:
        return self.char(self._marks[node]) if isinstance(node, Look) else super().convert(node)

    def resolve(self, root: Node) -> Node:
        found: dict[Look, _Paths] = {}
        for look in self._behinds:
            found[look] = self._past_looks([_Path(self.of(seq(ANY_TEXT, look.item)))], found)
        start = self._past_looks([_Path(self.of(root))], found), tuple(found.values())
        return finite.explore(start, self._edges_from, lambda state: _may_end(state[0]))

    def _edges_from(self, state: _State) -> Iterator[tuple[Ranges, _State]]:
        for part in self._alphabet:
            found: dict[Look, _Paths] = {}
            for look, paths in zip(self._behinds, state[1], strict=True):
                found[look] = self._step(paths, part.bounds[0], found)
            if paths := self._step(state[0], part.bounds[0], found):
                yield part.ranges, (paths, tuple(found.values()))

    def _step(self, paths: _Paths, code: int, behinds: dict[Look, _Paths]) -> _Paths:
        moved = []
        for term, duties in paths:
            spend(2)
            if (rest := self.derive(term, code)) is not DEAD:
                moved += self._settled(rest, [(look, self._step(own, code, behinds)) for look, own in duties])
        return self._past_looks(moved, behinds)

    def _past_looks(self, paths: list[_Path], behinds: dict[Look, _Paths]) -> _Paths:
        """The paths, and those that they lead to by passing looks."""

        def passing(path: _Path) -> Iterator[_Path]:
            spend(4)
            for chars, rest in self.edges(path.term).items():
                if not (look := self._looks.get(chars.bounds[0])):
                    continue
                if not look.is_behind:
                    own = self._past_looks([_Path(self._aheads[look])], behinds)
                    yield from self._settled(rest, [*path.duties, (look, own)])
                elif _may_end(behinds[look]) != look.is_negated:
                    yield _Path(rest, path.duties)

        return frozenset(reachable(paths, passing))

    def _settled(self, term: Term, duties: list[tuple[Look, _Paths]]) -> list[_Path]:
        """The path without the duties that are done with, or no path if one of them has failed."""
        undecided = []
        for look, own in duties:
            if own and self._fulfilled not in own:
                undecided.append((look, own))
            elif bool(own) == look.is_negated:
                return []
        return [_Path(term, frozenset(undecided))]


def _may_end(paths: _Paths) -> bool:
    return any(
        term.is_final and all(_may_end(own) != look.is_negated for look, own in duties) for term, duties in paths
    )
