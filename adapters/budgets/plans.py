"""Plans: the tokens of a cheapest way to finish.

After `{"name": "Al`, where an `age` is required too, the shortest ending is `","age":0}`. Its plan is the fewest
tokens that spell it, such as `","` `age` `":` `0` `}`. Plans are built from the end, so they share their tails.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass

from vocabridge.automaton.heads import OneToken
from vocabridge.automaton.new_keys import NewKey
from vocabridge.automaton.stacks import Stack, State, Thread
from vocabridge.automaton.states import Automaton
from vocabridge.automaton.steps import first_bytes
from vocabridge.automaton.token_sets import Ids, TokenIndex
from vocabridge.automaton.unique import Item
from vocabridge.budgets.distances import Distances, unpacked
from vocabridge.budgets.lexeme_endings import LexemeEndings
from vocabridge.tree.limits import spend
from vocabridge.tree.terms import DONE

_WINDOW = 32  # bytes; a plan uses no longer token
_PLAN_BYTES = 300


@dataclass(eq=False, slots=True)
class Plan:
    """`length` tokens: any of the `first` IDs, then the `rest`. Its text begins with `window`."""

    length: float
    first: Ids
    rest: "Plan"
    window: bytes
    after_a_byte: "Plan"


NOTHING_LEFT = Plan(0, (), None, b"", None)  # type: ignore[arg-type]


class Planner:
    """No plan uses a token of `stop_ids`, at which the engine would end the text. One that has to is infinite."""

    def __init__(
        self, automaton: Automaton, index: TokenIndex, endings: LexemeEndings, stop_ids: frozenset[int]
    ) -> None:
        self.distances = Distances(automaton)
        self._automaton, self._endings, self._all_stop = automaton, endings, stop_ids.issuperset
        self._ids_by_text = index.all.ids_by_text
        self._known: dict[Hashable, Plan] = automaton.cache.table()

    def of_state(self, state: State) -> Plan:
        return min(map(self.of_thread, state), key=lambda plan: plan.length)

    def of_stack(self, stack: Stack) -> Plan:
        if (plan := self._known.get(stack)) is None:
            plan = self._known[stack] = self.of_thread(self._first_thread(stack))
        return plan

    def of_thread(self, thread: Thread) -> Plan:
        path = []
        while (plan := NOTHING_LEFT if thread[0] is DONE else self._known.get(thread)) is None:
            written, following = self._step(thread)
            path.append((thread, written))
            thread = following
        for thread, written in reversed(path):
            plan = self.before(written, plan) if isinstance(written, bytes) else self.before_tokens(written, plan)
            self._known[thread] = plan
        return plan

    def before(self, text: bytes, plan: Plan) -> Plan:
        """The plan for a text and then another plan. One token may hold some of both."""
        for byte in reversed(text):
            plan = self._known.get((byte, plan)) or self._with_byte(byte, plan)
        return plan

    def before_tokens(self, ids: Ids, plan: Plan) -> Plan:
        """The plan for one whole token, which is any of these, and then another plan."""
        return Plan(math.inf if self._all_stop(ids) else plan.length + 1, ids, plan, b"", plan)

    def _with_byte(self, byte: int, following: Plan) -> Plan:
        window = bytes([byte]) + following.window[: _WINDOW - 1]
        plan = self._known[byte, following] = Plan(math.inf, (), following, window, following)
        for end in range(1, len(window) + 1):
            ids = self._ids_by_text.get(window[:end])
            if ids and following.length < plan.length and not self._all_stop(ids):
                plan.length, plan.first, plan.rest = following.length + 1, ids, following
            following = following.after_a_byte
        spend(2)
        self._automaton.cache.charge(_PLAN_BYTES)
        return plan

    def _step(self, thread: Thread) -> tuple[bytes | Ids, Thread]:
        """What to write first, as text or as a token's IDs, and the thread to go on with."""
        spend(5)
        if isinstance(thread[0], Item | NewKey):
            return self._step_by_byte(thread)
        head, stack = self.distances.nearest(unpacked(self._automaton, thread))
        if isinstance(head, OneToken):
            return self._any_but(head.ids) if head.is_negated else head.ids, self._first_thread(stack)
        text = head if isinstance(head, bytes) else self._endings.text(head, may_be_empty=False)
        return text, self._first_thread(stack)

    def _step_by_byte(self, thread: Thread) -> tuple[bytes, Thread]:
        """What has to differ from earlier text is really read, so that the automaton can refuse a repeat."""
        automaton, (head, stack) = self._automaton, thread
        inner = self.distances.nearest(head.inner) if isinstance(head, Item) else (head.head, stack)
        wanted = self.of_thread(inner).window[:1]
        if state := automaton.after((thread,), wanted):
            return wanted, self.distances.nearest(state)
        possible = first_bytes(automaton.lexemes, [thread])
        texts = [bytes([byte]) for byte in (*range(ord("a"), 0x100), *range(ord("a"))) if possible >> byte & 1]
        ways = [(text, following) for text in texts for following in automaton.after((thread,), text)]
        return min(ways, key=lambda way: self.distances.of_thread(way[1]))

    def _first_thread(self, stack: Stack) -> Thread:
        return self.distances.nearest(self._automaton.expand(stack))

    def _any_but(self, banned: Ids) -> Ids:
        usable = (ids for ids in self._ids_by_text.values() if not self._all_stop(ids))
        return next(ids for ids in usable if set(ids).isdisjoint(banned))
