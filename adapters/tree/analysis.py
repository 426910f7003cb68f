"""Facts about a whole grammar, found without recursion, since chains of rules can be long."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from vocabridge.errors import GrammarError
from vocabridge.tree.limits import spend
from vocabridge.tree.nodes import EMPTY, Alt, Node, Repeat, Rule, Seq, Substring, reachable, walk


def nullable(root: Node) -> set[Node]:
    """The nodes that match empty text."""
    return _matching(walk(root), lambda leaf: isinstance(leaf, Substring) or not leaf.shortest)


def prune(root: Node, complaint: str) -> Node:
    """Cut off the parts that match no finite text, so that generation cannot get stuck in one."""
    nodes = walk(root)
    alive = _matching(nodes, lambda _: True)
    if root not in alive:
        raise GrammarError(complaint)
    for node in nodes:
        if isinstance(node, Alt):
            node.items = tuple(item for item in node.items if item in alive)
        elif isinstance(node, Repeat) and node.item not in alive:
            node.item = EMPTY
    return root


def _matching(nodes: list[Node], is_match: Callable[[Node], bool]) -> set[Node]:
    """The nodes that can match using only the leaves that `is_match` picks."""
    users, missing, found = defaultdict(list), {}, []
    for node in nodes:
        if isinstance(node, Seq | Alt | Rule) or (isinstance(node, Repeat) and node.least):
            missing[node] = len(node.parts) if isinstance(node, Seq) else 1
            for part in node.parts:
                users[part].append(node)
        elif isinstance(node, Repeat) or is_match(node):
            found.append(node)
    for node in found:
        for user in users[node]:
            missing[user] -= 1
            if not missing[user]:
                found.append(user)
    spend(3 * len(nodes))
    return set(found)


def cycles(graph: Mapping[int, list[int]]) -> list[list[int]]:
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
