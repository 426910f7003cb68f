"""The lexemes that are not terms. Keys, constants and counts differ between grammars, so each term would be new.

Each has three methods. `read` takes it past a text. `simplified` gives threads of terms and plain bytes that act
the same on a set of tokens. `first_bytes` has a bit for each byte that may come next.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable
from typing import Any, NamedTuple

from vocabridge.automaton.lexemes import Lexemes
from vocabridge.automaton.stacks import Stack, Thread
from vocabridge.automaton.steps import Follower, Reading
from vocabridge.automaton.token_sets import TokenSet
from vocabridge.tree.json_nodes import String
from vocabridge.tree.node_terms import Capped, Quoted
from vocabridge.tree.terms import DEAD, DONE, Term

_FEW_WORDS = 2
_MANY_WORDS = 100
_PLAIN_START = re.compile(rb'\A([^"\\\x00-\x1f\x80-\xff]*)(.*)', re.DOTALL)


class WordList:
    """Sorted texts, each with a number. Several spellings of one key have the same."""

    __slots__ = ("first_bytes", "numbers", "words")

    def __init__(self, numbered: Iterable[tuple[bytes, int]]) -> None:
        self.numbers = dict(numbered)
        self.words = sorted(self.numbers)
        self.first_bytes = frozenset([word[0] for word in self.words])


class Words(NamedTuple):
    """One of some words, of which `written` has been read. `allowed` has a bit for each word's number."""

    listed: WordList
    written: bytes = b""
    allowed: int = -1

    def read(self, reading: Reading, stack: Stack, text: bytes) -> None:
        listed, written, allowed = self
        whole, stacks = written + text, reading.automaton.stacks
        for end in range(len(written) + 1, len(whole) + 1):
            number = listed.numbers.get(whole[:end])
            if number is not None and allowed >> number & 1:
                reading.go_on(stack.after_word(stacks, number), whole[end:])
        if len(words := self._longer_than(whole)) > _FEW_WORDS:
            reading.reached.append((Words(listed, whole, allowed), stack))
        else:
            reading.reached += [(word[len(whole) :], stack.after_word(stacks, listed.numbers[word])) for word in words]

    def simplified(self, automaton: Follower, stack: Stack, tokens: TokenSet, ids: list[int]) -> list[Thread]:
        """Most words need no thread, as no token runs past them. Their tokens go straight into `ids`."""
        threads = []
        for word in self._meeting(tokens):
            rest = word[len(self.written) :]
            if rest[0] in tokens.first_bytes:
                found, tails = tokens.by_word.get(rest) or tokens.split_word(rest)
                if isinstance(found, tuple) and not tails:
                    ids += found
                else:
                    threads.append((rest, stack.after_word(automaton.stacks, self.listed.numbers[word])))
        return threads

    def first_bytes(self, lexemes: Lexemes) -> int:
        return sum({1 << word[len(self.written)] for word in self.going_on()})

    def going_on(self) -> list[bytes]:
        return self._longer_than(self.written)

    def _longer_than(self, start: bytes) -> list[bytes]:
        """The allowed words that begin with a text, and go on."""
        listed, _, allowed = self
        words = listed.words
        if start:
            first = bisect_left(words, start + b"\0")
            words = words[first : bisect_left(words, start + b"\xff", first)]
        return words if allowed == -1 else [word for word in words if allowed >> listed.numbers[word] & 1]

    def _meeting(self, tokens: TokenSet) -> list[bytes]:
        """The words that a token may go on with. Of those that no token can tell apart, one will do."""
        if not self.written and self.listed.first_bytes.isdisjoint(tokens.first_bytes):
            return []
        words = self.going_on()
        if len(words) <= _MANY_WORDS:
            return words
        found, index = [], 0
        while index < len(words):
            found.append(word := words[index])
            seen = len(self.written) + tokens.reach_into(word[len(self.written) :])
            index = bisect_left(words, word[: seen + 1] + b"\xff", index + 1) if seen < len(word) else index + 1
        return found


class AnyKey(NamedTuple):
    """In a key of an object that takes any. `written` is plain ASCII, and begins one of the listed names."""

    written: str

    def read(self, reading: Reading, stack: Any, text: bytes) -> None:
        plain, left = _PLAIN_START.findall(text)[0]
        written = self.written + plain.decode()
        names = stack.before.members.names_from(written)
        if left:
            reading.read(stack.threads_for_names(reading.automaton.stacks, written, names), left)
        elif names:
            reading.reached.append((AnyKey(written), stack))
        else:
            reading.reached += stack.threads_for_names(reading.automaton.stacks, written, ())

    def simplified(self, automaton: Follower, stack: Any, tokens: TokenSet, ids: list[int]) -> list[Thread]:
        """A listed name differs from any other key only for a token that can write the rest of it and close it."""
        members, written, closers = stack.before.members, self.written, tokens.closers
        if written:
            near = [name for name in members.names_from(written) if name[len(written) :] in closers]
        else:
            near = members.unlisted & closers
        threads: list[Thread] = stack.threads_for_names(automaton.stacks, written, near)
        return threads

    def first_bytes(self, lexemes: Lexemes) -> int:
        return (1 << 0x100) - (1 << ord(" "))


class Counted(NamedTuple):
    """In a JSON string whose length limit is beyond any token's reach.

    `spare` more characters may come before the term has to count, with `most` left.
    """

    term: Term
    spare: int
    most: int

    @staticmethod
    def start(lexemes: Lexemes, string: String) -> "Counted | Term":
        term = lexemes.of_whole(string)
        if string.most is None:
            return term
        near = lexemes.reach + string.content.size + 1  # however the content goes on, it can end within its size
        return Counted(term, string.most - near, near) if string.most > near else _capped(lexemes, term, string.most)

    def read(self, reading: Reading, stack: Stack, text: bytes) -> None:
        term, spare, most = self
        lexemes = reading.automaton.lexemes
        for index, byte in enumerate(text):
            if type(term) is Quoted:
                if not spare:
                    return reading.read([(_capped(lexemes, term, most), stack)], text[index:])
                spare -= 1
            term = lexemes.step(term, byte)
            if term is DONE:
                return reading.go_on(stack, text[index + 1 :])
            if term is DEAD:
                return None
        return reading.reached.append((Counted(term, spare, most), stack))

    def simplified(self, automaton: Follower, stack: Stack, tokens: TokenSet, ids: list[int]) -> list[Thread]:
        return [(self.term, stack)]

    def first_bytes(self, lexemes: Lexemes) -> int:
        return lexemes.first_bytes(self.term)


class OneToken(NamedTuple):
    """A token by its ID, so it can only be met at the start of a token, and no text gets past it."""

    ids: tuple[int, ...]
    is_negated: bool

    def read(self, reading: Reading, stack: Stack, text: bytes) -> None:
        pass

    def takes(self, token_id: int, is_text: bool) -> bool:
        return is_text and token_id not in self.ids if self.is_negated else token_id in self.ids

    def first_bytes(self, lexemes: Lexemes) -> int:
        return 0


def _capped(lexemes: Lexemes, quoted: Any, most: int) -> Term:
    return lexemes.quoted(lexemes.make(Capped, quoted.content, most), quoted.any_escape)
