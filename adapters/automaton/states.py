"""The exact state of a text: every way in which the grammar can go on from it.

A state is a set of *threads*. Each is a lexeme that is being read, and a stack of what comes after that lexeme.
After `{"a": [1` under `{"a": list[int]}`, the threads are the rest of the integer, a comma and a bracket; the last
has only the end of the object left on its stack. States never change, so going back to one costs nothing.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from vocabridge.automaton.heads import Counted, OneToken
from vocabridge.automaton.lexemes import Lexemes
from vocabridge.automaton.openings import Opener
from vocabridge.automaton.recursion import substitutes_for_rules
from vocabridge.automaton.stacks import END, AnyOf, Frame, Part, Stack, State, Thread, bottom, shared
from vocabridge.automaton.steps import MANY_THREADS, Reading, along_word
from vocabridge.readers.source import Source
from vocabridge.tree.json_nodes import AnyValue
from vocabridge.tree.limits import MAX_STEPS_FOR_A_TOKEN, limited_work, spend
from vocabridge.tree.nodes import Node
from vocabridge.tree.terms import DONE, Term
from vocabridge.vocab.cache import Cache

_THREAD_BYTES = 300


class Automaton:
    """Follows one grammar. A step that takes too much work raises `GrammarError`.

    `substitutes` gives nodes to follow in place of some of the tree's. A KBNF grammar ends at its first match,
    unless it `may_go_on`.
    """

    def __init__(
        self, source: Source, lexemes: Lexemes, substitutes: Mapping[Node, Node] = {}, may_go_on: bool = False
    ) -> None:
        self.lexemes = lexemes
        self.cache = Cache()
        self.expanded: dict[Stack, State] = self.cache.table()
        self._ends_at_first_match = source.ends_at_first_match and not may_go_on
        self._vocab = source.vocab
        self._bottom = bottom()
        self.root = root = source.tree
        with limited_work():
            if source.has_rules:
                substitutes = {**substitutes_for_rules(root), **substitutes}
            self._opener = Opener(root, substitutes, lexemes, self.cache)
            self.stacks = self._opener.stacks
            self.start = self.start_of(root)
        if self._ends_at_first_match:
            self.start = tuple([thread for thread in self.start if thread != END])

    def after(self, state: State, text: bytes) -> State:
        """The state after some more text, which is not empty. It has no threads if the text does not fit."""
        while len(state) == 1:  # most tokens meet one lexeme at a time, by steps that are known
            [(head, stack)] = state
            rest: Term | bytes | None
            if isinstance(head, Term):
                rest, left = self.lexemes.along(head, text)
            elif type(head) is bytes:
                rest, left = along_word(head, text)
            else:
                break
            if rest and rest is not DONE:
                return state if rest is head else ((rest, stack),)
            following = self.expanded.get(stack)
            if not rest or not following or self._ends_at_first_match:
                break
            if not left:
                return following
            state, text = following, left
        with Reading(self) as reading:
            reading.read(state, text)
            reached = reading.reached
            if self._ends_at_first_match and END in reached:
                return (END,)
            return tuple(reached) if len(reached) <= 1 else self.merged(reached)

    def after_token(self, state: State, token_id: int, token: bytes) -> State:
        """Like `after`, for a grammar that may name tokens."""
        threads = self.after(state, token) if self.is_text(token_id) else ()
        with limited_work(MAX_STEPS_FOR_A_TOKEN):
            named = self.past_token(state, token_id)
            return self.merged([*threads, *named]) if named else threads

    def past_token(self, state: State, token_id: int) -> State:
        """The threads that follow where the grammar names this very token."""
        found: State = ()
        for head, stack in state:
            if type(head) is OneToken and head.takes(token_id, self.is_text(token_id)):
                found += self.expand(stack)
        return found

    def is_text(self, token_id: int) -> bool:
        return self._vocab is None or token_id not in self._vocab.special_ids

    def start_of(self, node: Node) -> State:
        """The state before one node of the tree, with nothing after it."""
        return self.expand(shared(self.stacks, Part, node, self._bottom))

    def value_alone(self, value: AnyValue) -> list[Thread]:
        """The threads for a colon and a value, with nothing after them."""
        return self._opener.open(value, bottom(), value.punctuation.colon)[0]

    def loosened(self, state: State) -> frozenset[Thread]:
        """A key that states have in common if they act the same for any one token."""
        heads = [head.term if type(head) is Counted else head for head, _ in state]
        heads = [self.lexemes.loosened(head) if isinstance(head, Term) else head for head in heads]
        return frozenset(zip(heads, [stack for _, stack in state], strict=True))

    def expand(self, stack: Stack) -> State:
        """The threads that begin what is on a stack."""
        if state := self.expanded.get(stack):
            return state
        threads, skipped_to = stack.expand(self._opener)
        pending = list(skipped_to)
        for following in pending:
            known = self.expanded.get(following)
            more, skipped_to = (known, ()) if known else following.expand(self._opener)
            threads += more
            pending += skipped_to
            spend(3 + len(more))
        state = self.expanded[stack] = tuple(threads) if len(threads) <= 1 else self.merged(threads)
        self.cache.charge(_THREAD_BYTES * (2 + len(threads)))
        return state

    def merged(self, threads: list[Thread]) -> State:
        """Threads that differ only further down become one, or nested alternatives that begin alike would multiply."""
        if len(threads) <= MANY_THREADS:
            return tuple(dict.fromkeys(threads))
        spend(3 * len(threads))
        merged: dict[Thread, None] = {}
        rests: dict[tuple[Any, Frame], set[Stack]] = defaultdict(set)
        for head, stack in threads:
            if halves := stack.halves():
                rests[head, halves[0]].add(halves[1])
            else:
                merged[head, stack] = None
        for (head, frame), stacks in rests.items():
            merged[head, shared(self.stacks, *frame, self._any_of(stacks))] = None
        return tuple(merged)

    def _any_of(self, stacks: set[Stack]) -> Stack:
        if len(stacks) == 1:
            return stacks.pop()
        options = frozenset().union(*(stack.options if isinstance(stack, AnyOf) else [stack] for stack in stacks))
        spend(len(options))
        self.cache.charge(_THREAD_BYTES // 4 * len(options))
        stack: Stack = shared(self.stacks, AnyOf, options)
        return stack
