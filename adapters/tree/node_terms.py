"""The term for each node that has no rules in it, and the kinds of term that only such a node gives."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any

from vocabridge.tree import charsets, spelling
from vocabridge.tree.charsets import Ranges
from vocabridge.tree.composed import AtMost
from vocabridge.tree.json_nodes import AnyBut, String
from vocabridge.tree.limits import spend
from vocabridge.tree.nodes import ANY_TEXT, Alt, Chars, Dfa, Lexeme, Node, Repeat, Seq, Substring, Text
from vocabridge.tree.terms import DEAD, DONE, CharSet, Edges, Term, Terms
from vocabridge.vocab.cache import Cache

_QUOTE, _BACKSLASH = ord('"'), ord("\\")
_ESCAPABLE = ~CharSet(spelling.NEVER_ESCAPED).first_bytes
_MUST_ESCAPE = CharSet(spelling.MUST_ESCAPE).first_bytes
_HAS_LETTER = CharSet(charsets.of(spelling.SHORT_ESCAPES.values())).first_bytes
_PRINTABLE = CharSet(spelling.PRINTABLE_ASCII).first_bytes
_NODE_BYTES = 300


class NodeTerms(Terms):
    def __init__(self, cache: Cache | None = None) -> None:
        super().__init__(cache)
        self._by_node: dict[Node, Term] = self.cache.table()
        self._dfas: dict[Hashable, Dfa] = self.cache.table()
        self._derived_sets: dict[Hashable, Any] = self.cache.table()
        self._codes: dict[tuple[CharSet, bool], Term] = self.cache.table()

    def of(self, node: Node) -> Term:
        """The node's term. For a JSON string, that is what follows the opening quote, whatever its `most`."""
        found = self._by_node.get(node)
        if found is None:
            found = self._by_node[node] = self.convert(node)
            self.cache.charge(_NODE_BYTES)
        return found

    def matches(self, node: Node, text: str) -> bool:
        return self.after(self.of(node), text).is_final

    def literal(self, text: str, then: Term = DONE) -> Term:
        for char in reversed(text):
            then = self.chain(self.char(ord(char)), then)
        return then

    def any_but(self, texts: frozenset[str]) -> Term:
        spend(len(texts) // 4)
        return self.make(Except, texts) if texts else self.of(ANY_TEXT)

    def quoted(self, content: Term, any_escape: bool) -> Term:
        return DEAD if content is DEAD else self.make(Quoted, content, any_escape)

    def unescaped(self, chars: CharSet) -> CharSet | None:
        """Those of the characters that a JSON string can hold as they are."""
        return self._derived_set(chars, spelling.unescaped) if chars.first_bytes & _MUST_ESCAPE else chars

    def escape_letters(self, chars: CharSet) -> CharSet | None:
        return self._derived_set(chars, spelling.escape_letters) if chars.first_bytes & _HAS_LETTER else None

    def codes(self, chars: CharSet, any_escape: bool) -> Term:
        found = self._codes.get((chars, any_escape))
        if found is None:
            found = self._codes[chars, any_escape] = self.of(spelling.codes(chars.ranges, any_escape))
        return found

    def _derived_set(self, chars: CharSet, derive: Callable[[Ranges], Ranges]) -> CharSet | None:
        found: CharSet | None = self._derived_sets.get((chars, derive))
        if found is None and (chars, derive) not in self._derived_sets:
            spend(10 + len(chars.ranges))
            ranges = derive(chars.ranges)
            found = self._derived_sets[chars, derive] = self.make(CharSet, ranges) if ranges else None
        return found

    def convert(self, node: Node) -> Term:
        match node:
            case Text():
                return self.literal(node.text)
            case Chars():
                return self.make(CharSet, node.ranges)
            case Seq():
                term = DONE
                for item in reversed(node.items):
                    term = self.chain(self.of(item), term)
                return term
            case Alt():
                return self.either([self.of(item) for item in node.items])
            case Repeat():
                return self.repeated(self.of(node.item), node.least, node.most)
            case Lexeme(mode="e"):
                return self.make(FirstMatch, self.of(node.item))
            case Lexeme(mode="ex"):
                return self.make(Avoiding, self.chain(self.of(ANY_TEXT), self.of(node.item)), False)
            case Lexeme():
                return self.of(node.item)
            case Dfa():
                self.cache.charge(_NODE_BYTES * node.size)
                return self.make(InDfa, self._dfas.setdefault((node.edges, node.distances), node), 0)
            case Substring():
                self.cache.charge(len(node.text))
                return self.make(InText, node.text, 0, 0)
            case AtMost():
                return self.make(Capped, self.of(node.content), node.most)
            case AnyBut():
                return self.any_but(node.texts)
            case String():
                return self.quoted(self.of(node.content), node.any_escape)
        raise TypeError(f"a {type(node).__name__} is not part of a lexeme")


class InDfa(Term):
    __slots__ = ("dfa", "state")

    def __init__(self, dfa: Dfa, state: int) -> None:
        super().__init__(dfa.distances[state])
        self.dfa, self.state = dfa, state

    def edges(self, terms: NodeTerms) -> Edges:
        return {
            terms.make(CharSet, ranges): terms.make(InDfa, self.dfa, to) for ranges, to in self.dfa.edges[self.state]
        }


class InText(Term):
    """The rest of a substring of `text`. What has been written first occurs from `start` to `end`."""

    __slots__ = ("end", "start", "text")

    def __init__(self, text: str, start: int, end: int) -> None:
        super().__init__(0)
        self.text, self.start, self.end = text, start, end

    def edges(self, terms: NodeTerms) -> Edges:
        text, written = self.text, self.text[self.start : self.end]
        starts: dict[str, int] = {}  # by the character that comes next
        start = self.start
        spend(len(text) // 500)
        while 0 <= start < len(text) - len(written):
            spend(1)
            starts.setdefault(text[start + len(written)], start)
            start = text.find(written, start + 1)
        length = len(written) + 1
        return {terms.char(ord(char)): terms.make(InText, text, at, at + length) for char, at in starts.items()}


class Except(Term):
    """Any text but these."""

    __slots__ = ("texts",)

    def __init__(self, texts: frozenset[str]) -> None:
        super().__init__(1 if "" in texts else 0)
        self.texts = texts

    def edges(self, terms: NodeTerms) -> Edges:
        rests = defaultdict(set)
        for text in filter(None, self.texts):
            rests[text[0]].add(text[1:])
        found = {terms.char(ord(char)): terms.any_but(frozenset(texts)) for char, texts in rests.items()}
        return found | {terms.make(CharSet, charsets.invert(charsets.of(rests))): terms.of(ANY_TEXT)}


class FirstMatch(Term):
    """Ends as soon as `rest` has matched one character or more."""

    __slots__ = ("rest",)

    def __init__(self, rest: Term) -> None:
        super().__init__(max(rest.shortest, 1))
        self.rest = rest

    def edges(self, terms: NodeTerms) -> Edges:
        edges = terms.edges(self.rest).items()
        return {chars: DONE if rest.is_final else terms.make(FirstMatch, rest) for chars, rest in edges}


class Avoiding(Term):
    """Any text, not empty, no beginning of which matches `search`."""

    __slots__ = ("search",)

    def __init__(self, search: Term, has_begun: bool) -> None:
        super().__init__(0 if has_begun else 1)
        self.search = search

    def edges(self, terms: NodeTerms) -> Edges:
        edges = terms.edges(self.search).items()
        return {chars: terms.make(Avoiding, search, True) for chars, search in edges if not search.is_final}


class Capped(Term):
    """The texts of `content` that have at most `most` characters."""

    __slots__ = ("content", "most")

    def __init__(self, content: Term, most: int) -> None:
        super().__init__(content.shortest, content.largest_count)
        self.content, self.most = content, most

    def edges(self, terms: NodeTerms) -> Edges:
        return {
            chars: terms.make(Capped, rest, self.most - 1)
            for chars, rest in terms.edges(self.content).items()
            if rest.shortest < self.most
        }


class InString(Term):
    """Somewhere in a JSON string, whose value has `content` left to match."""

    __slots__ = ("any_escape", "content")

    def __init__(self, content: Term, any_escape: bool) -> None:
        super().__init__(content.shortest + 1, content.largest_count)
        self.content, self.any_escape = content, any_escape


class Quoted(InString):
    """Between two characters."""

    __slots__ = ()

    def edges(self, terms: NodeTerms) -> Edges:
        found: Edges = {terms.char(_QUOTE): DONE} if self.content.is_final else {}
        for chars, rest in terms.edges(self.content).items():
            if plain := terms.unescaped(chars):
                found[plain] = terms.make(Quoted, rest, self.any_escape)
            if self.any_escape or chars.first_bytes & _ESCAPABLE:
                found[terms.char(_BACKSLASH)] = terms.make(Escaped, self.content, self.any_escape)
        return found


class Escaped(InString):
    """After a backslash."""

    __slots__ = ()

    def edges(self, terms: NodeTerms) -> Edges:
        found: Edges = {}
        for chars, rest in terms.edges(self.content).items():
            if letters := terms.escape_letters(chars):
                found[letters] = terms.make(Quoted, rest, self.any_escape)
            if self.any_escape or chars.first_bytes & ~_PRINTABLE:
                found[terms.char(ord("u"))] = terms.make(Coded, self.content, self.any_escape)
        return found


class Coded(InString):
    r"""After `\u`."""

    __slots__ = ()

    def edges(self, terms: NodeTerms) -> Edges:
        ways = [
            terms.edges_then(terms.codes(chars, self.any_escape), terms.make(Quoted, rest, self.any_escape))
            for chars, rest in terms.edges(self.content).items()
        ]
        return terms.union(ways)
