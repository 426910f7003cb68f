"""Cut a text into the captures of its tree, as it comes.

A *reading* is one way to see the text so far: the part that it is in, what comes after that part, and where
captures have opened and closed. All readings go on side by side, the preferred one first. Under
`text "<b>" number`, the text `x<` has two: one is inside `<b>`, and the other is still in the free text. The first
is preferred, so a stream never shows half a marker as content.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from vocabridge.automaton.stacks import END, State
from vocabridge.automaton.states import Automaton
from vocabridge.automaton.steps import first_bytes, read_alone
from vocabridge.tree.composed import AnyOrder, Capture, FreeText
from vocabridge.tree.limits import limited_work, spend
from vocabridge.tree.nodes import Alt, Node, Repeat, Seq

CHUNK = 64  # bytes; reading copies what is left of the text at each end that it finds

Rest = tuple[Any, int, Any] | None  # a node or None to close a capture, how much of the node is done, and the rest
Marks = tuple[Any, tuple[Capture | None, ...], int] | None  # the earlier marks, captures that open or close, and where

_START_BYTES = 400


class Reading(NamedTuple):
    state: State  # empty once the whole tree is done
    is_lazy: bool
    rest: Rest
    marks: Marks


class _Start(NamedTuple):
    state: State
    is_lazy: bool
    rest: Rest
    captures: tuple[Capture | None, ...]
    first_bytes: int


@dataclass
class Span:
    """A capture in a text. It has no `end` while it is open."""

    label: Any
    start: int
    end: int | None = None
    children: list["Span"] = field(default_factory=list)

    def child(self, label: Any) -> "Span | None":
        return next((child for child in self.children if child.label == label), None)

    def text(self, data: bytes) -> str:
        return data[self.start : self.end].decode(errors="ignore")  # an open one may end inside a character


class Cutter:
    def __init__(self, root: Node, automaton: Automaton) -> None:
        self._automaton = automaton
        self._known: dict[Rest, list[_Start]] = automaton.cache.table()
        with limited_work():
            self.start = [Reading(*start[:3], (None, start.captures, 0)) for start in self._starts((root, 0, None))]

    def read(self, readings: list[Reading], at: int, text: bytes, token_id: int | None = None) -> list[Reading]:
        """The readings after some more text, which begins at offset `at`. If that is one token, give its ID too."""
        automaton = self._automaton
        reached: dict[tuple[State, Rest], Reading] = {}
        tried: set[tuple[Rest, int]] = set()

        def go_on(reading: Reading, end: int) -> None:
            if (reading.rest, end) in tried:
                return
            tried.add((reading.rest, end))
            for start in self._starts(reading.rest):
                if end == len(text) or start.first_bytes >> text[end] & 1:
                    marks = (reading.marks, start.captures, at + end) if start.captures else reading.marks
                    follow(Reading(*start[:3], marks), end)

        def follow(reading: Reading, offset: int) -> None:
            if offset == len(text):
                reached.setdefault((reading.state, reading.rest), reading)
                return
            whole = None if offset else token_id
            is_text = whole is None or automaton.is_text(whole)
            state, rests = read_alone(automaton, reading.state, text[offset:]) if is_text else ((), [])
            if whole is not None:
                state += automaton.past_token(reading.state, whole)
            ends = sorted({len(text) - len(rest) for rest in rests} | ({len(text)} if END in state else set()))
            inside = reading._replace(state=tuple([thread for thread in state if thread != END]))
            for end in ends if reading.is_lazy else ():
                go_on(reading, end)
            if inside.state:
                follow(inside, len(text))
            for end in () if reading.is_lazy else reversed(ends):
                go_on(reading, end)

        with limited_work():
            for reading in readings:
                follow(reading, 0)
        return list(reached.values())

    def _starts(self, rest: Rest) -> list[_Start]:
        """The parts that can come first in what is left, in order of preference."""
        if (known := self._known.get(rest)) is not None:
            return known
        found: list[_Start] = []
        seen = set()
        pending: list[_Start | tuple[Rest, tuple[Capture | None, ...]]] = [(rest, ())]
        while pending:
            spend(3)
            way = pending.pop()
            if isinstance(way, _Start):
                found.append(way)
            elif way[0] not in seen:
                seen.add(way[0])
                pending += reversed(self._unfolded(*way))
        self._known[rest] = found
        self._automaton.cache.charge(_START_BYTES * (1 + len(found)))
        return found

    def _unfolded(self, rest: Rest, captures: tuple[Capture | None, ...]) -> list[Any]:
        if rest is None:
            return [_Start((), False, None, captures, 0)]
        node, done, following = rest
        match node:
            case None:
                return [(following, (*captures, None))]
            case Capture():
                return [((node.body, 0, (None, 0, following)), (*captures, node))]
            case AnyOrder():
                return [((node.unfolded(), 0, following), captures)]
            case Alt():
                return [((item, 0, following), captures) for item in node.items]
            case Seq():
                then = (node, done + 1, following) if done + 1 < len(node.items) else following
                return [((node.items[done], 0, then), captures)]
            case Repeat():
                counted = min(done + 1, node.least) if node.most is None else done + 1
                again = [((node.item, 0, (node, counted, following)), captures)] * (done != node.most)
                return again + [(following, captures)] * (done >= node.least)
        state, is_lazy = self._automaton.start_of(node), isinstance(node, FreeText)
        inside = tuple([thread for thread in state if thread != END])
        ways: list[Any] = [_Start(inside, is_lazy, following, captures, first_bytes(self._automaton.lexemes, inside))]
        ways = ways * bool(inside) + [(following, captures)] * (END in state)
        return ways[::-1] if is_lazy else ways


def spans_of(reading: Reading, length: int) -> Span:
    """The captures of a reading, inside a span for the whole text. Those that have yet to get any text are left out."""
    steps, marks = [], reading.marks
    while marks:
        steps.append(marks[1:])
        marks = marks[0]
    is_done = not reading.state
    opened = [Span(None, 0)]
    for captures, at in reversed(steps):
        for capture in captures:
            if capture is None:
                opened.pop().end = at
            else:
                span = Span(capture.label, at)
                opened[-1].children += [span] * (is_done or at < length)
                opened.append(span)
    return opened[0]
