"""Keep one sequence within a number of tokens.

A token is allowed if the cheapest ending after it still fits, or if it is the next token of the ending that is
already planned. So there is always a token, and the mask narrows only near the end.
"""

import math
from functools import partial
from typing import Any, NamedTuple

from vocabridge.automaton.stacks import State
from vocabridge.automaton.token_sets import Ids
from vocabridge.budgets.plans import Plan
from vocabridge.budgets.prices import Pricer, Prices
from vocabridge.decoding.compiled import CompiledGrammar
from vocabridge.decoding.cursor import Cursor
from vocabridge.decoding.gates import Gate, GateState
from vocabridge.errors import BackendError, GrammarError, UsageError
from vocabridge.masks import Mask, both, either, with_tokens, without
from vocabridge.tree.limits import limited_work

AtGate = tuple[Gate, GateState] | None

_TOKEN_AND_EOS = 2
_LONG_PLAN = 1000  # tokens; one that is this far over the limit is not worth working out


class _Planned(NamedTuple):
    """A linked list, with an entry for each position at which a plan was kept."""

    earlier: Any
    position: int
    plan: Plan
    is_narrowed: bool


class Budget:
    def __init__(self, limit: int, compiled: CompiledGrammar, cursor: Cursor, at_gate: AtGate, stop_ids: Ids) -> None:
        if type(limit) is not int or limit < 1:
            raise UsageError(f"finish_within must be an int of 1 or more, not {limit!r}")
        self.limit, self._compiled = limit, compiled
        self._stop_ids = frozenset(stop_ids)
        self._pricer: Pricer | None = None
        self._planned: _Planned | None = None
        try:
            pricer, state = self._state(cursor)
            with limited_work():
                least = min(map(pricer.planner.distances.of_thread, state)) // compiled.vocab.max_token_length
            if least > limit + _LONG_PLAN:
                raise _too_few(limit, f"over {least:.0f}")
            needed = self._plan(pricer, state, at_gate).length + 1
        except (BackendError, GrammarError) as error:
            raise UsageError(
                f"finish_within cannot be kept for this {compiled.source.kind} grammar: {error}"
            ) from error
        if needed == math.inf:
            raise UsageError(
                f"finish_within cannot be kept: no tokens spell the shortest text, leaving out the stop_ids {stop_ids}"
            )
        if needed > limit:
            raise _too_few(limit, str(needed))

    def has_narrowed(self) -> bool:
        """Whether any mask so far lost a token. The latest counts too, as an EOS that it forces may go unreported."""
        planned = self._planned
        while planned and not planned.is_narrowed:
            planned = planned.earlier
        return planned is not None

    def narrowed(self, mask: Mask, position: int, cursor: Cursor, at_gate: AtGate) -> Mask:
        room = self.limit - position - _TOKEN_AND_EOS
        try:
            pricer, state = self._state(cursor)
            prices = pricer.prices(state)
            if at_gate is None and prices.highest <= room:
                return mask
            plan = self._plan(pricer, state, at_gate)
            fitting = self._at_gate(pricer, state, at_gate, plan, room) if at_gate else _within(pricer, prices, room)
        except GrammarError as error:
            raise BackendError(f"finish_within cannot be kept from here: {error}") from error
        if fitting is None:
            return mask
        if cursor.can_stop():
            fitting = either(fitting, self._compiled.masks.eos)
        earlier = self._planned
        if earlier and earlier.position == position:
            plan, earlier = min(plan, earlier.plan, key=lambda each: each.length), earlier.earlier
        whole = mask.to_bytes()
        packed = both(whole, with_tokens(fitting, plan.first))
        self._planned = _Planned(earlier, position, plan, packed != whole)
        return self._compiled.masks.mask(packed)

    def accepted(self, position: int, token_id: int) -> None:
        planned = self._planned
        if planned and planned.position == position and token_id in planned.plan.first:
            self._planned = _Planned(planned, position + 1, planned.plan.rest, False)

    def rewind(self, position: int) -> None:
        while self._planned and self._planned.position > position:
            self._planned = self._planned.earlier

    def _state(self, cursor: Cursor) -> tuple[Pricer, State]:
        automaton, state = cursor.exact()
        if not (automaton and state):
            raise BackendError("the automaton cannot follow it, so nothing knows how far away its end is")
        pricer = self._pricer
        if pricer is None or pricer.automaton is not automaton:
            build = partial(Pricer, automaton, self._compiled.vocab, self._stop_ids)
            pricer = self._pricer = automaton.cache.get((Pricer, self._stop_ids), build)
        return pricer, state

    def _plan(self, pricer: Pricer, state: State, at_gate: AtGate) -> Plan:
        with limited_work():
            plan = pricer.planner.of_state(state)
        for token_id in reversed(at_gate[0].way_through(at_gate[1], plan.window) if at_gate else []):
            plan = pricer.planner.before_tokens(self._compiled.vocab.ids_for(self._compiled.vocab[token_id]), plan)
        return plan

    def _at_gate(
        self, pricer: Pricer, start: State, at_gate: tuple[Gate, GateState], plan: Plan, room: int
    ) -> bytes | None:
        """The tokens that fit, or None for all. Some stay at the gate, and the grammar sees the rest of others."""
        gate, state = at_gate
        taken, remainders = gate.taken(self._compiled, state)
        prices = pricer.prices(start)
        running_on = remainders.as_set and pricer.prices(start, remainders.as_set)
        # A token that stays may undo what there was of a marker.
        staying = self._plan(pricer, start, (gate, b"")).length if isinstance(state, bytes) else plan.length
        if max(staying, prices.highest, running_on.highest if running_on else 0) <= room:
            return None
        fitting = without(_within(pricer, prices, room), taken)
        if running_on:
            fitting = either(fitting, _within(pricer, running_on, room))
        return either(fitting, both(taken, remainders.others)) if staying <= room else fitting


def _too_few(limit: int, needed: str) -> UsageError:
    return UsageError(f"finish_within={limit} is too few: the shortest text needs {needed} tokens, EOS included")


def _within(pricer: Pricer, prices: Prices, room: int) -> bytes:
    return pricer.masker.joined(
        frozenset([piece for piece, price in prices.pieces.items() if price <= room])
    ).to_bytes()
