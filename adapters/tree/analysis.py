"""Facts about a whole grammar, found without recursion, since chains of rules can be long."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping

from vocabridge.tree.composed import AnyOrder
from vocabridge.tree.json_nodes import Container, Cost
from vocabridge.tree.limits import spend
from vocabridge.tree.nodes import (
    EMPTY,
    NOTHING,
    Alt,
    Chars,
    Lexeme,
    Node,
    Repeat,
    Rule,
    Seq,
    Text,
    reachable,
    rebuilt,
)

_MAX_LEXEME_DEPTH = 60
_MAX_LEXEME_ATOMS = 5000


def bottom_up(root: Node) -> list[Node]:
    """The nodes outside lexemes, each after its parts unless it is on a cycle with them."""
    ordered, seen, pending = [], set(), [(root, False)]
    while pending:
        node, has_parts_done = pending.pop()
        if has_parts_done:
            ordered.append(node)
        elif node not in seen:
            seen.add(node)
            pending.append((node, True))
            if not isinstance(node, Lexeme):
                pending += [(part, False) for part in node.parts]
    spend(2 * len(ordered))
    return ordered


def cheapest(root: Node, cost_of: Callable[[Node, Cost], float]) -> dict[Node, float]:
    """The least cost of each node's texts, which is infinite if it has none.

    A choice costs as much as its cheapest option. `cost_of` prices any other node, given the costs of its parts.
    """
    nodes = bottom_up(root)
    costs = dict.fromkeys([NOTHING, *nodes], math.inf)
    is_settled = False
    while not is_settled:  # a cycle of rules needs several rounds
        is_settled = True
        spend(len(nodes))
        for node in nodes:
            if isinstance(node, Alt | Rule):
                cost = min(map(costs.__getitem__, node.parts), default=math.inf)
            else:
                cost = cost_of(node, costs.__getitem__)
            if cost < costs[node]:
                costs[node], is_settled = cost, False
    return costs


def least_depths(root: Node) -> dict[Node, float]:
    """How deep each node's JSON must nest."""

    def depth(node: Node, of: Cost) -> float:
        if isinstance(node, Container):
            return 1 + max(map(of, node.needs(of)), default=0)
        return max(map(of, node.parts)) if _needs_all_parts(node) else 0

    return cheapest(root, depth)


def nullable(root: Node) -> set[Node]:
    """The nodes that match empty text."""

    def length(node: Node, of: Cost) -> float:
        return max(map(of, node.parts)) if _needs_all_parts(node) else min(node.shortest, 1)

    return {node for node, cost in cheapest(root, length).items() if not cost}


def _needs_all_parts(node: Node) -> bool:
    return isinstance(node, Seq) or (isinstance(node, Repeat) and node.least > 0)


def prune(root: Node) -> Node:
    """Cut off the parts that match no finite text, so that generation cannot get stuck in one."""
    depths = least_depths(root)
    dead = {node for node, depth in depths.items() if depth == math.inf}
    if root in dead:
        return NOTHING
    for node in depths.keys() - dead if len(dead) > 1 else ():
        if isinstance(node, Alt):
            node.items = tuple(item for item in node.items if item not in dead)
        elif isinstance(node, Repeat) and node.item in dead:
            node.item = EMPTY
        elif isinstance(node, Container):
            node.drop(dead.__contains__)
    return root


def regular_parts(root: Node) -> dict[Node, Node]:
    """Each part that has no recursion and is not huge, as a regex: with its rules written in."""
    regexes: dict[Node, Node] = {}
    depths: dict[Node, int] = {}
    atoms: dict[Node, int] = {}
    for node in bottom_up(root):
        if isinstance(node, Text | Chars) or (isinstance(node, Lexeme) and not node.mode):
            regexes[node] = node.item if isinstance(node, Lexeme) else node
            depths[node] = atoms[node] = 1
        elif isinstance(node, AnyOrder):
            continue
        elif isinstance(node, Seq | Alt | Repeat | Rule) and all(part in regexes for part in node.parts):
            depths[node] = 1 + max((depths[part] for part in node.parts), default=0)
            atoms[node] = 1 + sum(atoms[part] for part in node.parts)
            if depths[node] <= _MAX_LEXEME_DEPTH and atoms[node] <= _MAX_LEXEME_ATOMS:
                regexes[node] = rebuilt(node, [regexes[part] for part in node.parts])
    return regexes


def cycles[N: Hashable](graph: Mapping[N, list[N]]) -> list[list[N]]:
    """The strongly connected components that hold a cycle, by Kosaraju's algorithm."""
    sources, finished, seen = defaultdict(list), [], set()
    stack = [(node, False) for node, targets in graph.items() if targets]
    while stack:
        node, is_done = stack.pop()
        if is_done:
            finished.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            for target in graph[node]:
                sources[target].append(node)
                stack.append((target, False))
    found = []
    for node in reversed(finished):
        if node in seen:
            members = reachable([node], lambda member: (source for source in sources[member] if source in seen))
            seen.difference_update(members)
            if len(members) > 1 or node in graph[node]:
                found.append(members)
    return found
