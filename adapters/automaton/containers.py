"""The frames for a JSON object or array: how far it has got, and what may come next in it."""

from bisect import bisect_left
from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from vocabridge.automaton.heads import AnyKey, WordList, Words
from vocabridge.automaton.lexemes import Lexemes
from vocabridge.automaton.new_keys import NewKey, without_name
from vocabridge.automaton.stacks import Expander, Expansion, Frame, Part, Stack, Thread, shared
from vocabridge.tree.json_nodes import AnyBut, Array, Object, Other, String
from vocabridge.tree.nodes import NOTHING, Node
from vocabridge.tree.spelling import spellings

_NO_KEY_YET = AnyKey("")


class Body(NamedTuple):
    """What follows the opening quote in a node's strings."""

    node: Node


class InArray(Stack):
    """After `count` items. `found` is how many of them count for each `contains`."""

    __slots__ = ("array", "count", "found", "rest")

    def __init__(self, array: Array, count: int, found: tuple[int, ...], rest: Stack) -> None:
        self.array, self.count, self.found, self.rest, self.depth = array, count, found, rest, rest.depth + 1

    def expand(self, expander: Expander) -> Expansion:
        array, marks = self.array, self.array.punctuation
        threads: list[Thread] = []
        for item, count, found in array.next_items(self.count, self.found):
            following = shared(expander.stacks, InArray, array, count, found, self.rest)
            threads += expander.open(item, following, marks.comma if self.count else marks.space)[0]
        if array.may_end(self.count, self.found):
            threads += expander.open(marks.array_end, self.rest)[0]
        return threads, ()

    def halves(self) -> tuple[Frame, Stack]:
        return (InArray, self.array, self.count, self.found), self.rest


class Members:
    """An object's members as bits, in their order."""

    def __init__(self, node: Object, lexemes: Lexemes) -> None:
        self.node = node
        groups: dict[Hashable, int] = {}
        for index, (_, _, is_required, group) in enumerate(node.members):
            if is_required:
                key = None if node.is_ordered else group
                groups[key] = groups.get(key, 0) | 1 << index
        self.groups = tuple(groups.values())
        self.required = sum(self.groups)
        self.optional = (1 << len(node.members)) - 1 - self.required
        self.first_key = lexemes.of(node.punctuation.first_key)
        self.next_key = lexemes.of(node.punctuation.next_key)
        self.end = lexemes.of(node.punctuation.object_end)
        self.lexemes = lexemes
        key = node.others[0].key if len(node.others) == 1 else None
        self.counts_others = node.counts_others
        self.unlisted = key.content.texts if isinstance(key, String) and isinstance(key.content, AnyBut) else None

    def spelled_key(self, index: int) -> list[bytes]:
        """What follows its opening quote."""
        return [f'{spelling}"'.encode() for spelling in spellings(self.node.members[index].name)]

    def names_from(self, start: str) -> list[str]:
        """The names that begin with a text, of those that another key must not have."""
        names = self._names
        first = bisect_left(names, start)
        return names[first : bisect_left(names, start + "\U0010ffff", first)]

    @cached_property
    def _names(self) -> list[str]:
        return sorted(self.unlisted or ())

    @cached_property
    def indices(self) -> dict[str, int]:
        return {member.name: index for index, member in enumerate(self.node.members)}

    @cached_property
    def keys(self) -> WordList:
        return WordList((key, index) for index in range(len(self.node.members)) for key in self.spelled_key(index))


class InObject(Stack):
    """Between two members. `passed` has a bit for each listed one that can no longer come."""

    __slots__ = ("count", "members", "passed", "rest")

    def __init__(self, members: Members, passed: int, count: int, rest: Stack) -> None:
        self.members, self.passed, self.count, self.rest, self.depth = members, passed, count, rest, rest.depth + 1

    def expand(self, expander: Expander) -> Expansion:
        members, count = self.members, self.count
        node = members.node
        missing = members.required & ~self.passed
        allowed = 0
        for group in members.groups:
            allowed |= missing & group & -(missing & group)  # the lowest bit
        has_room = node.most is None or count + missing.bit_count() < node.most
        if has_room and members.optional:
            allowed |= members.optional & ~self.passed & (self._in_order(allowed) if node.is_ordered else -1)
        threads: list[Thread] = [(members.end, self.rest)] if not missing and count >= node.least else []
        is_open = bool(node.others) and has_room and not missing
        if allowed or is_open:
            threads.append((members.next_key if count else members.first_key, InKey(self, allowed, is_open)))
        return threads, ()

    def halves(self) -> tuple[Frame, Stack]:
        return (InObject, self.members, self.passed, self.count), self.rest

    def _in_order(self, next_required: int) -> int:
        """The members that skip no required one, and leave enough others to reach the least count."""
        node = self.members.node
        last = len(node.members) if node.others else len(node.members) + self.count - node.least
        return (next_required - 1) & ((2 << last) - 1)


class InKey(Stack):
    """After the opening quote of a key. `allowed` has a bit for each listed member that may come."""

    __slots__ = ("allowed", "before", "is_open")

    def __init__(self, before: InObject, allowed: int, is_open: bool) -> None:
        self.before, self.allowed, self.is_open, self.depth = before, allowed, is_open, before.depth

    def expand(self, expander: Expander) -> Expansion:
        members, allowed = self.before.members, self.allowed
        threads: list[Thread] = []
        must_be_new = members.counts_others and self.before.count + 1 < members.node.least
        if self.is_open and members.unlisted and not must_be_new:
            return [(_NO_KEY_YET, self)], ()
        if allowed.bit_count() == 1:
            index = allowed.bit_length() - 1
            threads = [(key, AfterKey(self.before, index)) for key in members.spelled_key(index)]
        elif allowed:
            threads = [(Words(members.keys, b"", allowed), self)]
        if self.is_open:
            for number, other in enumerate(members.node.others, len(members.node.members)):
                keys = expander.open(Body(other.key), AfterKey(self.before, number))[0]
                threads += [(NewKey(head), stack) for head, stack in keys] if must_be_new else keys
        return threads, ()

    def after_word(self, stacks: dict[Hashable, Any], number: int) -> Stack:
        following: Stack = shared(stacks, AfterKey, self.before, number)
        return following

    def threads_for_names(self, stacks: dict[Hashable, Any], written: str, names: Iterable[str]) -> list[Thread]:
        """What `AnyKey` stands for, as far as these names matter: a thread for each, and one for all other keys."""
        members = self.before.members
        threads: list[Thread] = []
        rests = []
        for name in names:
            rests.append(name[len(written) :])
            if (index := members.indices.get(name)) is not None and self.allowed >> index & 1:
                following = self.after_word(stacks, index)
                threads += [(key[len(written) :], following) for key in members.spelled_key(index)]
        threads.append((members.lexemes.unlisted(frozenset(rests)), self.after_word(stacks, len(members.node.members))))
        return threads


class AfterKey(Stack):
    """The numbers past those of the listed members stand for the others."""

    __slots__ = ("before", "number", "value")

    def __init__(self, before: InObject, number: int) -> None:
        self.before, self.number, self.depth = before, number, before.depth
        members, others = before.members.node.members, before.members.node.others
        self.value = members[number].value if number < len(members) else others[number - len(members)].value

    def expand(self, expander: Expander) -> Expansion:
        colon = self.before.members.node.punctuation.colon
        return expander.open(self.value, self.after_value(expander.stacks), colon)[0], ()

    def having_used(self, name: str) -> Stack:
        """The same, in an object that no longer takes this unlisted key."""
        before, node = self.before, self.before.members.node
        others = [Other(without_name(key, name), value) for key, value in node.others]
        rest = replace(node, others=tuple([other for other in others if other.key is not NOTHING]))
        following = InObject(Members(rest, before.members.lexemes), before.passed, before.count + 1, before.rest)
        return _Value(self.value, node.punctuation.colon, following)

    def up_to_the_value(self) -> Stack:
        return _Value(self.value, self.before.members.node.punctuation.colon, Part(NOTHING, self))

    def after_value(self, stacks: dict[Hashable, Any]) -> Stack:
        before, number = self.before, self.number
        node = before.members.node
        listed = len(node.members)
        passed = before.passed | ((2 << number) - 1 if node.is_ordered else 1 << number) & ((1 << listed) - 1)
        count = before.count + 1
        if node.most is None and count > node.least:  # counts that no keyword tells apart are one state
            count = node.least or 1
        following: Stack = shared(stacks, InObject, before.members, passed, count, before.rest)
        return following


class _Value(Stack):
    __slots__ = ("colon", "rest", "value")

    def __init__(self, value: Node, colon: Node, rest: Stack) -> None:
        self.value, self.colon, self.rest, self.depth = value, colon, rest, rest.depth

    def expand(self, expander: Expander) -> Expansion:
        return expander.open(self.value, self.rest, self.colon)[0], ()
