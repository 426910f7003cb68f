"""The work for one token: reading it, or collecting a mask. Each step counts its work, and gives up at a limit."""

from collections.abc import Sequence
from typing import Any, Protocol

from vocabridge.automaton.lexemes import Lexemes
from vocabridge.automaton.stacks import Stack, State, Thread
from vocabridge.tree.limits import MAX_STEPS_FOR_A_TOKEN, limited_work, spend
from vocabridge.tree.terms import DONE, Term

MANY_THREADS = 16


class Follower(Protocol):
    """What a step needs of an automaton."""

    lexemes: Lexemes
    stacks: dict[Any, Any]
    expanded: dict[Stack, State]

    def expand(self, stack: Stack) -> State: ...

    def merged(self, threads: list[Thread]) -> State: ...


class Reading(limited_work):
    """Takes threads past a text. `reached` are those at its end; `past_the_end` is what was left where it ended."""

    def __init__(self, automaton: Follower) -> None:
        self.limit, self.spent = MAX_STEPS_FOR_A_TOKEN, 0
        self.automaton = automaton
        self.reached: list[Thread] = []
        self.past_the_end: list[bytes] = []
        self._tried: set[tuple[Stack, bytes]] = set()

    def read(self, threads: Sequence[Thread], text: bytes) -> None:
        if len(threads) > MANY_THREADS:
            spend(len(threads))
        for head, stack in threads:
            if head is DONE:
                self.past_the_end.append(text)
            elif isinstance(head, Term):
                rest, remainders = self.automaton.lexemes.read(head, text)
                if rest:
                    self.reached.append((rest, stack))
                for remainder in remainders:
                    self.go_on(stack, remainder)
            elif type(head) is not bytes:
                head.read(self, stack, text)
            else:
                rest_of_word, left = along_word(head, text)
                if rest_of_word is DONE:
                    self.go_on(stack, left)
                elif rest_of_word:
                    self.reached.append((rest_of_word, stack))

    def go_on(self, stack: Stack, text: bytes) -> None:
        """A lexeme has ended, and this much of the text is left."""
        threads = self.automaton.expanded.get(stack) or self.automaton.expand(stack)
        if not text:
            self.reached += threads
        elif (stack, text) not in self._tried:
            self._tried.add((stack, text))
            self.read(threads, text)


def along_word(word: bytes, text: bytes) -> tuple[Term | bytes | None, bytes]:
    """What is left of the word and the text when either ends: `DONE` if the word does, and None if they differ."""
    if text.startswith(word):
        return DONE, text[len(word) :]
    return word[len(text) :] if word.startswith(text) else None, b""


def read_alone(automaton: Follower, state: State, text: bytes) -> tuple[State, list[bytes]]:
    """The state after a text, and what is left of the text wherever the state can end. It is part of some step."""
    reading = Reading(automaton)
    reading.read(state, text)
    is_complete = any(head is DONE for head, _ in reading.reached)
    return automaton.merged(reading.reached), reading.past_the_end + [b""] * is_complete


def first_bytes(lexemes: Lexemes, state: Sequence[tuple[Any, object]]) -> int:
    """A bit for each byte that may come next, and perhaps for more beyond ASCII."""
    found = 0
    for head, _ in state:
        if isinstance(head, Term):
            found |= lexemes.first_bytes(head)
        else:
            found |= 1 << head[0] if type(head) is bytes else head.first_bytes(lexemes)
    return found
