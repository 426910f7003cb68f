"""How far a thread is from the end, in characters. These are estimates that only guide the choice of an ending."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from vocabridge.automaton.containers import Body, InArray, InObject
from vocabridge.automaton.heads import AnyKey, Counted, OneToken, Words
from vocabridge.automaton.new_keys import NewKey
from vocabridge.automaton.openings import InRepeat, InSeq
from vocabridge.automaton.stacks import AnyOf, Part, Stack, Thread
from vocabridge.automaton.states import Automaton
from vocabridge.automaton.unique import InUniqueArray, Item
from vocabridge.tree.analysis import cheapest
from vocabridge.tree.composed import AnyOrder
from vocabridge.tree.json_nodes import Array, Cost, Object, String
from vocabridge.tree.limits import spend
from vocabridge.tree.nodes import Alt, Node, Repeat, Rule, Seq
from vocabridge.tree.terms import DONE, Term

_KEY_PUNCTUATION = len('"":,')
_ENTRY_BYTES = 100


class Distances:
    def __init__(self, automaton: Automaton) -> None:
        self._automaton = automaton
        self._lengths = cheapest(automaton.root, _length)
        self._by_stack: dict[Stack, float] = automaton.cache.table()

    def nearest(self, threads: Iterable[Thread]) -> Thread:
        return min(threads, key=self.of_thread)

    def of_thread(self, thread: Thread) -> float:
        """Its lexeme has to take a character. If it could end here, the state has threads for what follows too."""
        head, stack = thread
        spend(1)
        if head is DONE:
            return 0
        if isinstance(head, Term):
            return max(head.shortest, 1) + self.of_stack(stack)
        if isinstance(head, bytes | OneToken):
            return (len(head) if isinstance(head, bytes) else 1) + self.of_stack(stack)
        if isinstance(head, Item):
            return min(map(self.of_thread, head.inner)) + self.of_stack(after_item(self._automaton, stack))
        return min(map(self.of_thread, unpacked(self._automaton, thread)))

    def of_stack(self, stack: Stack) -> float:
        above = []
        while (found := self._by_stack.get(stack)) is None:
            if isinstance(stack, AnyOf):  # expanding it could merge its threads into ever deeper stacks
                found = self._by_stack[stack] = min(map(self.of_stack, stack.options))
                break
            if not isinstance(stack, Part | InArray | InUniqueArray | InObject):
                found = self._by_stack[stack] = min(
                    map(self.of_thread, self._automaton.expand(stack)), default=math.inf
                )
                break
            above.append(stack)
            stack = stack.rest
        for frame in reversed(above):
            found = self._by_stack[frame] = found + self._of_frame(frame)
            self._automaton.cache.charge(_ENTRY_BYTES)
        return found

    def _of_frame(self, stack: Part | InArray | InUniqueArray | InObject) -> float:
        of = self._of_node
        match stack:
            case InObject():
                return _rest_of_object(stack.members.node, stack.passed, stack.count, of)
            case InArray():
                return _rest_of_array(stack.array, stack.count, stack.found, of)
            case InUniqueArray():
                return _rest_of_array(stack.array, stack.count, (), of)
        item: Any = stack.item
        match item:
            case InSeq():
                return sum(map(of, item.node.items[item.done :]))
            case InRepeat():
                return max(item.node.least - item.done, 0) * of(item.node.item)
            case Body():
                return of(item.node) - 1
        return of(item)

    def _of_node(self, node: Node) -> float:
        """The automaton makes some nodes as it goes, so not all are in the tree."""
        if isinstance(node, AnyOrder) and node.passed:
            entries = node.entries
            left = [
                each.body for at, each in enumerate(entries.listed) if each.is_required and not node.passed >> at & 1
            ]
            return sum(self._of_node(part) for body in left for part in (entries.separator, entries.opening, body))
        if node in self._lengths:
            return self._lengths[node]
        if isinstance(node, Alt | Rule):
            return min(map(self._of_node, node.parts), default=math.inf)
        return _length(node, self._of_node)


def unpacked(automaton: Automaton, thread: Thread) -> Iterator[Thread]:
    """Threads of terms and plain bytes in place of one that is neither. A key that must be new need not be, there."""
    head: Any = thread[0]
    stack: Any = thread[1]
    match head:
        case Words():
            for word in head.going_on():
                yield word[len(head.written) :], stack.after_word(automaton.stacks, head.listed.numbers[word])
        case AnyKey():
            names = stack.before.members.names_from(head.written)
            yield from stack.threads_for_names(automaton.stacks, head.written, names)
        case NewKey():
            yield from unpacked(automaton, (head.head, stack))
        case Counted():
            yield head.term, stack
        case _:
            yield thread


def after_item(automaton: Automaton, array: Any) -> Stack:
    stack: Stack = array.with_unknown_item(automaton.stacks)
    return stack


def _length(node: Node, of: Cost) -> float:
    match node:
        case Seq():
            return sum(map(of, node.items))
        case Repeat():
            return node.least and node.least * of(node.item)
        case String():
            return node.content.shortest + 2
        case Array():
            return 1 + _rest_of_array(node, 0, node.none_found, of)
        case Object():
            return 1 + _rest_of_object(node, 0, 0, of)
    return node.shortest


def _rest_of_array(array: Array, count: int, found: tuple[int, ...], of: Cost) -> float:
    owed = [(each.item, each.least - had) for each, had in zip(array.contains, found, strict=True) if each.least > had]
    owed += [(item, 1) for item in array.first[count : array.least]]
    if (more := array.least - count - sum(times for _, times in owed)) > 0:
        owed.append((min([array.rest, *(each.item for each in array.contains)], key=of), more))
    return 1 + sum(times * (of(item) + 1) for item, times in owed)


def _rest_of_object(node: Object, passed: int, count: int, of: Cost) -> float:
    spend(len(node.members) // 8)
    left = [member for at, member in enumerate(node.members) if not passed >> at & 1]
    owed = [len(member.name) + of(member.value) for member in left if member.is_required]
    if (more := node.least - count - len(owed)) > 0:
        spare = [len(member.name) + of(member.value) for member in left if not member.is_required]
        spare += [other.key.shortest + of(other.value) for other in node.others] * more
        owed += sorted(spare)[:more]
    return 1 + sum(owed) + _KEY_PUNCTUATION * len(owed)
