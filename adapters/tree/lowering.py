"""Write a tree's JSON as plain rules, which is all that a library backend can run."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

from vocabridge.errors import GrammarError
from vocabridge.tree import charsets, finite, spelling
from vocabridge.tree.charsets import Ranges
from vocabridge.tree.composed import AnyOrder, AtMost
from vocabridge.tree.json_nodes import Array, Object, Punctuation, String
from vocabridge.tree.node_terms import NodeTerms
from vocabridge.tree.nodes import (
    ANY,
    EMPTY,
    NOTHING,
    Alt,
    Chars,
    Node,
    Repeat,
    Rule,
    Seq,
    Text,
    alt,
    reachable,
    rebuilt,
    repeat,
    seq,
)


class Lowering(ABC):
    """`root` is the plain tree. `substitutes` has each node whose texts it narrows, with the node that it runs."""

    def __init__(self, root: Node) -> None:
        self.substitutes: dict[Node, Node] = {}
        self._lowered: dict[Node, Node] = {}
        self._spelled: dict[tuple[Ranges, bool], Node] = {}
        self._rules: list[tuple[Rule, Rule]] = []
        self.root = self.lower(root)
        for rule, original in self._rules:
            rule.body = self.lower(original.body)

    @abstractmethod
    def string(self, node: String) -> Node: ...

    @abstractmethod
    def leaf(self, node: Node) -> Node:
        """Any other node that is matched as a whole."""

    def options(self, node: Alt) -> Node:
        return alt(map(self.lower, node.items))

    def lower(self, node: Node) -> Node:
        if node not in self._lowered:
            self._lowered[node] = self._lower(node)
        return self._lowered[node]

    def spelled(self, ranges: Ranges, any_escape: bool) -> Node:
        if (ranges, any_escape) not in self._spelled:
            self._spelled[ranges, any_escape] = spelling.spelled(ranges, any_escape)
        return self._spelled[ranges, any_escape]

    def spelled_regex(self, node: Node, any_escape: bool) -> Node:
        """A regex for the value of a string, as one for its JSON."""
        if isinstance(node, Chars):
            return self.spelled(node.ranges, any_escape)
        if isinstance(node, Text):
            return seq(*(self.spelled(charsets.of(char), any_escape) for char in node.text))
        return rebuilt(node, [self.spelled_regex(part, any_escape) for part in node.parts])

    def _lower(self, node: Node) -> Node:
        match node:
            case AnyOrder():
                self.substitutes[node] = node.body
                return self.lower(node.body)
            case AtMost():
                return self.leaf(finite.combine(NodeTerms(), [node.content, repeat(ANY, 0, node.most)]))
            case Rule():
                self._rules.append((Rule(), node))
                return self._rules[-1][0]
            case Alt():
                return self.options(node)
            case Seq() | Repeat():
                return rebuilt(node, list(map(self.lower, node.parts)))
            case String():
                return self.string(node)
            case Array(is_unique=True):
                self.substitutes[node] = self._unique_array(node, lambda item: item)
                return self._unique_array(node, self.lower)
            case Array(contains=(_, *_)):
                return self._array_by_steps(node.punctuation, (0, node.none_found), *self._counting(node))
            case Array():
                return Rule(self._array(node))
            case Object(counts_others=True):
                raise _refusal("minProperties", node.path, "tell unlisted keys apart")
            case Object():
                self.substitutes[node] = replace(node, is_ordered=True)
                return Rule(self._object(node))
        return self.leaf(node)

    def _array(self, node: Array) -> Node:
        marks = node.punctuation
        ways, so_far = [EMPTY] * (not node.least), EMPTY
        for count, item in enumerate(node.first[: node.most], 1):
            so_far = Rule(seq(so_far, marks.space, self.lower(item)))
            ways += [so_far] * (count >= node.least)
            so_far = seq(so_far, marks.before_separator, ",")
        ways.append(seq(so_far, _list(marks, self.lower(node.rest), node.least, node.most, len(node.first))))
        return seq("[", alt(ways), marks.space, "]")

    def _counting(self, node: Array) -> tuple[Callable[[Any], list[tuple[Node, Any]]], Callable[[Any], bool]]:
        def next_items(state: tuple[int, tuple[int, ...]]) -> list[tuple[Node, Any]]:
            return [(self.lower(item), (count, found)) for item, count, found in node.next_items(*state)]

        return next_items, lambda state: node.may_end(*state)

    def _unique_array(self, node: Array, lower: Callable[[Node], Node]) -> Node:
        """It takes a rule for each set of the choices."""
        if not node.choices:
            raise _refusal("uniqueItems", node.path, "do that for more than a few constants")

        def next_items(used: frozenset[Node]) -> list[tuple[Node, Any]]:
            return [
                (lower(item), used | {item}) for item in node.choices if item not in used and len(used) != node.most
            ]

        return self._array_by_steps(node.punctuation, frozenset(), next_items, lambda used: len(used) >= node.least)

    def _array_by_steps(
        self,
        marks: Punctuation,
        start: Hashable,
        next_items: Callable[[Any], list[tuple[Node, Any]]],
        may_end: Callable[[Any], bool],
    ) -> Node:
        """A rule for each state that the items so far can lead to."""
        rules = {state: Rule() for state in reachable([start], lambda state: [to for _, to in next_items(state)])}
        for state, rule in rules.items():
            before = marks.space if state == start else seq(marks.before_separator, ",", marks.space)
            ways = [seq(before, item, rules[to]) for item, to in next_items(state)]
            rule.body = alt([*ways, seq(marks.space, "]") if may_end(state) else NOTHING])
        return seq("[", rules[start])

    def _object(self, node: Object) -> Node:
        """The members in their order, then any others."""
        marks, least, most = node.punctuation, node.least, node.most
        comma, colon = seq(marks.before_separator, ","), seq(marks.before_separator, ":", marks.after_colon)
        other = alt(seq(self.lower(key), colon, self.lower(value)) for key, value in node.others)
        if other is NOTHING and most is not None and most >= len(node.members):
            most = None
        highest = max(least, 1) if most is None else most + 1  # larger counts need not be told apart
        by_count: dict[int, Node] = {0: EMPTY}
        for name, value, is_required, _ in node.members:
            key = alt(Text(f'"{each}"') for each in spelling.spellings(name))
            ways = defaultdict(list)
            for count, before in by_count.items():
                member = seq(before, comma if count else EMPTY, marks.space, key, colon, self.lower(value))
                ways[min(count + 1, highest)].append(member)
                if not is_required:
                    ways[count].append(before)
            by_count = {count: Rule(alt(found)) if count else EMPTY for count, found in ways.items()}
        endings = []
        for count, listed in by_count.items():
            if count >= least and (most is None or count <= most):
                endings.append(listed)
            endings.append(seq(listed, comma if count else EMPTY, _list(marks, other, least, most, count)))
        return seq("{", alt(endings), marks.space, "}")


def _refusal(keyword: str, path: str, task: str) -> GrammarError:
    return GrammarError(f"cannot enforce {keyword!r} at {path}: only the automaton can {task}; name no backend")


def _list(marks: Punctuation, item: Node, least: int, most: int | None, taken: int) -> Node:
    """One or more items, after `taken` others. Each repeat ends at a comma, where kbnf can forget the item."""
    more = None if most is None else most - taken - 1
    with_comma = seq(marks.space, item, marks.before_separator, ",")
    return seq(repeat(with_comma, max(least - taken - 1, 0), more), marks.space, item)
