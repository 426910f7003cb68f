"""Guess the text that follows a state, up to where the model has a free choice."""

from typing import Any

from vocabridge.automaton.containers import InKey
from vocabridge.automaton.heads import AnyKey, OneToken, Words
from vocabridge.automaton.stacks import END, State
from vocabridge.automaton.states import Automaton
from vocabridge.automaton.steps import first_bytes
from vocabridge.drafts.copying import rest_of_value
from vocabridge.drafts.layout import SPACES, STRUCTURE, Layout

Choice = bytes | int  # some text, or a special token

_FREE_TEXT = 60  # bytes that may come next; punctuation and the starts of values are fewer
_STRUCTURE_BITS = sum(1 << byte for byte in STRUCTURE)
_SPACE_BITS = sum(1 << byte for byte in SPACES)
_CHOICE_BYTES = 100


class Guesser:
    """For one grammar. It remembers which punctuation, key or constant was last chosen in a state, and nothing else."""

    def __init__(self, automaton: Automaton) -> None:
        self.automaton = automaton
        self._chosen: dict[State, Choice] = automaton.cache.table()

    def follow(self, state: State, layout: Layout, text: bytes, is_real: bool = False) -> tuple[State, Layout]:
        """Past a text, or into an empty state if it does not fit. Choices are remembered if the text `is_real`."""
        for byte in text:
            options = self._options(state)
            following = self.automaton.after(state, bytes([byte]))
            is_free = options.bit_count() > _FREE_TEXT
            is_structure = _is_listed(following) if is_free else byte in STRUCTURE or _is_listed(state)
            if is_real and is_structure and options.bit_count() > 1:
                self.remember(state, bytes([byte]))
            state, layout = following, layout.after(byte, is_free and not (byte == ord('"') and layout.brackets))
        return state, layout

    def remember(self, state: State, choice: Choice) -> None:
        if state not in self._chosen:
            self.automaton.cache.charge(_CHOICE_BYTES)
        self._chosen[state] = choice

    def guess(self, state: State, layout: Layout, prompt: bytes, written: bytes) -> list[Choice]:
        """Ways to go on, the likeliest first. They may not fit."""
        options = self._options(state)
        if options.bit_count() == 1 and END not in state:
            return [bytes([options.bit_length() - 1])]
        chosen = [self._chosen[state]] if state in self._chosen else []
        if key := _next_key(state):
            return [*chosen, key]
        if _is_listed(state):
            return chosen
        if layout.value and options & ~_STRUCTURE_BITS:
            rest, may_end = rest_of_value(layout.value, prompt, written)
            endings = [b'"', *self._after_value(state, layout)] if may_end and layout.brackets else []
            return [*(rest + ending for ending in endings), rest]
        if tokens := [head.ids[0] for head, _ in state if isinstance(head, OneToken) and not head.is_negated]:
            chosen += tokens if len(tokens) == 1 and END not in state and not options & ~_SPACE_BITS else []
        if options.bit_count() > _FREE_TEXT:
            return chosen
        if not layout.mark and (endings := self._after_value(state, layout)):
            return [*chosen, *endings]
        gap = layout.gap_before(opens_an_object=bool(options >> ord("{") & 1)) if layout.mark else b""
        starts = options & ~_SPACE_BITS & ~(1 << ord("}") | 1 << ord("]")) & ~(1 << ord("n"))  # a value is rarely null
        return [*chosen, gap or (bytes([starts.bit_length() - 1]) if starts.bit_count() == 1 else b"")]

    def _after_value(self, state: State, layout: Layout) -> list[bytes]:
        """Another listed member if there is one, or else the end of the object. How long an array is, is unknown."""
        if any(isinstance(stack, InKey) and stack.allowed for _, stack in state):
            return [b","]
        closing = layout.gap_before_closing() + b"}"
        return [closing] if self.automaton.after(state, closing) else []

    def _options(self, state: State) -> int:
        return first_bytes(self.automaton.lexemes, state)


def _is_listed(state: State) -> bool:
    """Whether the text is within words that the grammar lists."""
    return bool(state) and all(isinstance(head, bytes | Words | AnyKey) for head, _ in state)


def _next_key(state: State) -> bytes:
    """The rest of the first listed key that may still come."""
    stack: Any
    for head, stack in state:
        if isinstance(head, Words | AnyKey) and isinstance(stack, InKey):
            written = head.written.encode() if isinstance(head, AnyKey) else head.written
            members = stack.before.members
            for index in range(stack.allowed.bit_length()):
                if stack.allowed >> index & 1 and (key := members.spelled_key(index)[0]).startswith(written):
                    return key[len(written) :]
    return b""
