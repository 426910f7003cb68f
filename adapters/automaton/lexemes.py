"""Terms match characters, while tokens are bytes and may end inside a character. This closes the gap."""

from functools import reduce
from operator import or_

from vocabridge.tree import charsets
from vocabridge.tree.charsets import Ranges
from vocabridge.tree.limits import limited_work
from vocabridge.tree.node_terms import Capped, InDfa, InString, NodeTerms
from vocabridge.tree.nodes import Chars, Node
from vocabridge.tree.numerals import numerals
from vocabridge.tree.terms import DEAD, DONE, Chain, CharSet, Either, Repeated, Term, links
from vocabridge.vocab.cache import Cache
from vocabridge.vocab.vocabulary import Vocabulary

# A byte that continues a character stands in a term as the surrogate that Python's `surrogateescape` gives it.
_STRAY_BYTE = 0xDC00
_CONTINUATION, _LEAD = 0x80, 0xC0
_CODES_BY_LENGTH = {2: ((0x80, 0x7FF),), 3: ((0x800, 0xD7FF), (0xE000, 0xFFFF)), 4: ((0x10000, charsets.LAST),)}
_STEP_BYTES = 80


def completions(start: bytes) -> Ranges:
    """The characters whose UTF-8 begins with these bytes, and has more."""
    length, first = _first_completion(start)
    if len(start) >= length or length not in _CODES_BY_LENGTH:
        return ()
    return charsets.within(_CODES_BY_LENGTH[length], first, first + 64 ** (length - len(start)) - 1)


def _first_completion(start: bytes) -> tuple[int, int]:
    """The length that the first byte announces, and the code if all the missing bits are zero."""
    length = 8 - (start[0] ^ 0xFF).bit_length()
    code = start[0] & 0x7F >> length
    for byte in start[1:].ljust(length - 1, b"\0"):
        code = code << 6 | byte & 0x3F
    return length, code


class Lexemes(NodeTerms):
    """The terms that all grammars on a vocabulary share. Get it as `vocab.owned(Lexemes)`."""

    def __init__(self, vocab: Vocabulary | None = None) -> None:
        super().__init__(Cache())
        self.reach = vocab.max_token_length if vocab else 0  # no token sees further into a text
        self._steps: dict[int, Term] = self.cache.table()
        self._endings: dict[tuple[CharSet, int], Term] = self.cache.table()
        self._joined: dict[tuple[Term, Term], Term] = self.cache.table()
        self._unlisted: dict[frozenset[str], Term] = self.cache.table()
        self._loosened: dict[Term, Term] = self.cache.table()

    def read(self, term: Term, text: bytes) -> tuple[Term | None, list[bytes]]:
        """The term that goes on after the text, if any, and what is left of the text wherever the term can end."""
        steps = self._steps
        remainders: list[bytes] = []
        for count, byte in enumerate(text, 1):
            term = steps.get(term.number + byte) or self.step(term, byte)
            if term is DEAD:
                return None, remainders
            if term.is_final:
                remainders.append(text[count:])
        return None if term is DONE else term, remainders

    def along(self, term: Term, text: bytes) -> tuple[Term | None, bytes]:
        """What is left of the term and the text when either ends. None if a step is new, or leaves a choice."""
        steps = self._steps
        for count, byte in enumerate(text, 1):
            term = steps.get(term.number + byte, DEAD)
            if term.is_final:
                return DONE if term is DONE else None, text[count:]
        return None if term is DEAD else term, b""

    def first_bytes(self, term: Term) -> int:
        """A bit for each byte that may come next, and perhaps for more beyond ASCII."""
        return reduce(or_, [chars.first_bytes for chars in self.edges(term)], 0)

    def of_whole(self, node: Node) -> Term:
        """A lexeme may be as large as a whole grammar, so converting it does not count as the work of one token."""
        if node in self._by_node:
            return self.of(node)
        with limited_work():
            return self.of(node)

    def joined(self, first: Term, then: Term) -> Term:
        found = self._joined.get((first, then))
        if found is None:
            found = self._joined[first, then] = self.chain(first, then)
        return found

    def unlisted(self, texts: frozenset[str]) -> Term:
        """The body of a JSON string that is none of these texts."""
        found = self._unlisted.get(texts)
        if found is None:
            found = self._unlisted[texts] = self.quoted(self.any_but(texts), any_escape=False)
        return found

    def loosened(self, term: Term) -> Term:
        """A term that acts the same for any one token, without the counts that lie beyond its reach."""
        if type(term) is Capped and type(inner := term.content) is InDfa and term.most > self.reach + inner.dfa.size:
            return inner
        if term.largest_count <= self.reach:
            return term
        found = self._loosened.get(term)
        if found is None:
            found = self._loosened[term] = self._loosen(term)
            self.cache.charge(_STEP_BYTES)
        return found

    def _loosen(self, term: Term) -> Term:
        match term:
            case Chain():
                found = DONE
                for link in reversed(links(term)):
                    found = self.chain(self.loosened(link), found)
                return found
            case Either():
                return self.either([self.loosened(option) for option in term.options])
            case Repeated():
                most = term.most if term.most is not None and term.most <= self.reach else None
                return self.repeated(self.loosened(term.item), min(term.least, self.reach + 1), most)
            case InString():
                return self.make(type(term), self.loosened(term.content), term.any_escape)
        return term

    def step(self, term: Term, byte: int) -> Term:
        if found := self._steps.get(term.number + byte):
            return found
        if byte < _CONTINUATION:
            found = self.derive(term, byte)
        elif byte < _LEAD:
            found = self.derive(term, _STRAY_BYTE + byte)
        else:
            found = self.either(
                [self.chain(self._ending(chars, byte), rest) for chars, rest in self.edges(term).items()]
            )
        self._steps[term.number + byte] = found
        self.cache.charge(_STEP_BYTES)
        return found

    def _ending(self, chars: CharSet, lead: int) -> Term:
        """The bytes that may follow a first byte, to make one of these characters."""
        found = self._endings.get((chars, lead))
        if found is None:
            length, first = _first_completion(bytes([lead]))
            codes = [span for block in completions(bytes([lead])) for span in charsets.within(chars.ranges, *block)]
            offsets = charsets.shifted(tuple(codes), -first)
            found = self._endings[chars, lead] = self.of(numerals(offsets, 64, length - 1, _continuation_bytes))
        return found


def _continuation_bytes(digits: Ranges) -> Chars:
    return Chars(charsets.shifted(digits, _STRAY_BYTE + _CONTINUATION))
