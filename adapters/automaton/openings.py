"""The lexemes that each part of a grammar can begin with, and what then remains of that part."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

from vocabridge.automaton.containers import Body, InArray, InObject, Members
from vocabridge.automaton.heads import Counted, OneToken, WordList, Words
from vocabridge.automaton.lexemes import Lexemes
from vocabridge.automaton.stacks import Frame, Part, Stack, Then, Thread, shared
from vocabridge.automaton.taken import NOTHING_TAKEN
from vocabridge.automaton.unique import InUniqueArray
from vocabridge.tree.analysis import least_depths
from vocabridge.tree.composed import AnyOrder, Token
from vocabridge.tree.json_nodes import ANY_STRING, Array, Common, Container, Object, String
from vocabridge.tree.limits import MAX_OPTIONAL_DEPTH, limited_work, spend
from vocabridge.tree.nodes import Alt, Node, Repeat, Rule, Seq, Text, alt
from vocabridge.tree.terms import DONE, CharSet, Term
from vocabridge.vocab.cache import Cache

Opening = tuple[Any, tuple[Frame, ...]]  # a lexeme, and the frames to push for what follows it
Openings = tuple[list[Opening], bool]  # and whether the part may be empty

_OPENING_BYTES = 250


class InSeq(NamedTuple):
    node: Seq
    done: int


class InRepeat(NamedTuple):
    node: Repeat
    done: int


class Opener:
    """Expands the nodes of one tree. `substitutes` gives the nodes to follow in place of some of them."""

    def __init__(self, root: Node, substitutes: Mapping[Node, Node], lexemes: Lexemes, cache: Cache) -> None:
        self.stacks: dict[Hashable, Any] = cache.table()
        self._root, self._substitutes, self._lexemes, self._cache = root, substitutes, lexemes, cache
        self._quote = lexemes.char(ord('"'))
        self._common: set[Term] = set()
        self._known: dict[Hashable, Openings] = cache.table()
        self._shallow: dict[Node, Node] = cache.table()

    def open(self, item: Hashable, rest: Stack, separator: Node | None = None) -> tuple[list[Thread], bool]:
        if rest.depth >= MAX_OPTIONAL_DEPTH and isinstance(item, Node):
            item = self._shallowest(item)
        openings, may_be_empty = self._known.get((item, separator)) or self._openings(item, separator)
        threads = []
        for head, frames in openings:
            following = rest
            for frame in frames:
                following = shared(self.stacks, *frame, following)
            threads.append((head, following))
        return threads, may_be_empty

    def _openings(self, item: Any, separator: Node | None = None) -> Openings:
        found = self._known.get((item, separator))
        if found is None:
            found = self._after(separator, item) if separator else self._find(self._substitutes.get(item, item))
            self._known[item, separator] = found
            spend(3 + len(found[0]))
            self._cache.charge(_OPENING_BYTES * (1 + len(found[0])))
        return found

    def _after(self, separator: Node, value: Node) -> Openings:
        """A separator and a lexeme that most grammars have become one, which saves a step in every mask."""
        before = self._lexemes.of(separator)
        if before is DONE:  # no whitespace is allowed, and a thread that is done would stand for the end
            return self._openings(value)
        found: list[Opening] = []
        for head, frames in self._openings(value)[0]:
            if isinstance(head, CharSet) or head in self._common:
                found.append((self._lexemes.joined(before, head), frames))
                continue
            found.append((before, (*frames, (Then, head))))
            if before.is_final:
                found.append((head, frames))
        return found, False

    def _find(self, item: Any) -> Openings:
        lexemes = self._lexemes
        match item:
            case String() if item is ANY_STRING:
                self._common.add(term := lexemes.joined(self._quote, lexemes.of(item)))
                return [(term, ())], False
            case String():
                return [(self._quote, ((Part, Body(item)),))], False
            case Object():
                self._cache.charge(_OPENING_BYTES * len(item.members))
                return [(lexemes.char(ord("{")), ((InObject, Members(item, lexemes), 0, 0),))], False
            case Array(is_unique=True):
                return [(lexemes.char(ord("[")), ((InUniqueArray, item, 0, NOTHING_TAKEN),))], False
            case Array():
                return [(lexemes.char(ord("[")), ((InArray, item, 0, item.none_found),))], False
            case AnyOrder():
                return self._openings(item.unfolded())
            case Token():
                return [(OneToken(item.ids, item.is_negated), ())], False
            case Rule():
                return self._openings(item.body)
            case Alt() | Text():
                return self._of_options(_options(item))
            case Body():
                return self._of_bodies(_options(self._substitutes.get(item.node, item.node))), False
            case Seq() | InSeq():
                return self._of_sequence(*(item if isinstance(item, InSeq) else (item, 0)))
            case Repeat() | InRepeat():
                return self._of_repeat(*(item if isinstance(item, InRepeat) else (item, 0)))
        term = lexemes.of_whole(item)
        if isinstance(item, Common):
            self._common.add(term)
        return [] if term is DONE else [(term, ())], term.is_final

    def _of_options(self, options: Iterable[Node]) -> Openings:
        found: list[Opening] = []
        may_be_empty = False
        texts: dict[bool, list[str]] = defaultdict(list)
        for option in options:
            if isinstance(option, Text) and option.text:
                texts[len(option.text) > 1 and option.text[0] == '"'].append(option.text)
            elif isinstance(option, Text):
                may_be_empty = True
            else:
                openings, is_empty = self._openings(option)
                found += openings
                may_be_empty |= is_empty
        for are_quoted, words in texts.items():
            # The quote is a lexeme that all grammars share, and few tokens run past it.
            found.append((self._quote, ((Then, self._words(words, 1)),)) if are_quoted else (self._words(words, 0), ()))
        return list(dict.fromkeys(found)), may_be_empty

    def _of_bodies(self, options: Iterable[Node]) -> list[Opening]:
        heads: list[Any] = [Counted.start(self._lexemes, each) for each in options if isinstance(each, String)]
        if texts := [option.text for option in options if isinstance(option, Text)]:
            heads.append(self._words(texts, 1))
        return [(head, ()) for head in heads]

    def _of_sequence(self, node: Seq, done: int) -> Openings:
        found: list[Opening] = []
        for index in range(done, len(node.items)):
            openings, may_be_empty = self._openings(node.items[index])
            left = len(node.items) - index - 1
            then = ((Part, InSeq(node, index + 1) if left > 1 else node.items[-1]),) if left else ()
            found += [(head, then + frames) for head, frames in openings]
            if not may_be_empty:
                return found, False
        return found, True

    def _of_repeat(self, node: Repeat, done: int) -> Openings:
        openings, may_be_empty = self._openings(node.item)
        least = 0 if may_be_empty else node.least
        counted = min(done + 1, least) if node.most is None else done + 1
        then = () if counted == node.most else ((Part, InRepeat(node, counted)),)
        return [(head, then + frames) for head, frames in openings], done >= least

    def _words(self, texts: list[str], start: int) -> Words | bytes:
        words = [text[start:].encode() for text in texts]
        self._cache.charge(_OPENING_BYTES * len(words) + sum(map(len, words)))
        return Words(WordList((word, 0) for word in words)) if len(words) > 1 else words[0]

    def _shallowest(self, node: Node) -> Node:
        """Those of a JSON value's instances that nest no deeper than they must."""
        found = self._shallow.get(node)
        if found is None:
            depths = self._depths
            found = self._substitutes.get(node, node)
            if node not in depths or isinstance(node, AnyOrder):  # what is unfolded on the way holds no array itself
                pass
            elif isinstance(node, Alt | Rule):
                found = alt(self._shallowest(part) for part in node.parts if depths[part] == depths[node])
            elif isinstance(found, Container):
                found = copy(found)
                found.drop(lambda value: depths[value] >= depths[node])
            self._shallow[node] = found
        return found

    @cached_property
    def _depths(self) -> dict[Node, float]:
        with limited_work():
            return least_depths(self._root)


def _options(node: Node) -> tuple[Node, ...]:
    return node.items if isinstance(node, Alt) else (node,)
