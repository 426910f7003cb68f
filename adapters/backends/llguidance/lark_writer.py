"""Write a grammar of characters in llguidance's Lark, without changing its language.

llguidance is fast inside a lexeme, but its lexer is greedy and never backs up: after `[a-z]+`, a following `"a"` can
never match. So the largest parts without recursion become lexemes, and those that could swallow what follows are
then taken apart.
"""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cache

from vocabridge.backends.positions import Positions
from vocabridge.backends.regex_writer import without_empty, write_regex
from vocabridge.tree import finite
from vocabridge.tree.limits import spend
from vocabridge.tree.nodes import (
    NOTHING,
    Alt,
    Chars,
    Node,
    Repeat,
    Rule,
    Text,
    alt,
    optional,
    reachable,
    repeat,
    seq,
    walk,
)

_MAX_LEXEME_DEPTH = 60
_MAX_LEXEME_ATOMS = 5000
_MAX_EXACT_COUNT = 8


def write_lark(root: Node) -> str:
    regular = _inline(root)
    parts = cache(_parts)
    while True:
        nodes = reachable([root], lambda node: () if node in regular else parts(node))
        lexemes = {node: regular[node] for node in nodes if node in regular}
        if root in lexemes or not (greedy := _too_greedy(nodes, lexemes, parts)):
            break
        for node in greedy:
            del regular[node]
            regular.update((part, part) for part in parts(node) if isinstance(node, Text))
    names = {node: f"r{number}" for number, node in enumerate(nodes)}
    bodies = (
        _lexeme(lexemes[node]) if node in lexemes else _rule(node, [names[p] for p in parts(node)]) for node in nodes
    )
    return "\n".join(["start: r0", *(f"{names[node]}: {body}" for node, body in zip(nodes, bodies, strict=True))])


def _parts(node: Node) -> tuple[Node, ...]:
    return tuple(map(Text, node.text)) if isinstance(node, Text) else node.parts


def _lexeme(expr: Node) -> str:
    filled = without_empty(expr)
    return '""' if filled is NOTHING else f"/{write_regex(filled)}/" + ("" if expr.shortest else "?")


def _rule(node: Node, names: list[str]) -> str:
    if isinstance(node, Repeat):
        return f"{names[0]}{{{node.least},{'' if node.most is None else node.most}}}"
    return (" | " if isinstance(node, Alt) else " ").join(names)


def _rebuild(node: Node, parts: list[Node]) -> Node:
    if isinstance(node, Repeat):
        return repeat(parts[0], node.least, node.most)
    return alt(parts) if isinstance(node, Alt) else seq(*parts) if parts else node


def _inline(root: Node) -> dict[Node, Node]:
    """Each part that has no recursion and is not huge, with its rules written in."""
    nodes, users = walk(root), defaultdict(list)
    for node in nodes:
        for part in node.parts:
            users[part].append(node)
    missing = Counter({node: len(node.parts) for node in nodes})
    ready = [node for node in nodes if not node.parts]
    inlined: dict[Node, Node] = {}
    depths: dict[Node, int] = {}
    atoms: dict[Node, int] = {}
    for node in ready:
        depths[node] = 1 + max((depths[part] for part in node.parts), default=0)
        atoms[node] = 1 + sum(atoms[part] for part in node.parts)
        if depths[node] <= _MAX_LEXEME_DEPTH and atoms[node] <= _MAX_LEXEME_ATOMS:
            inlined[node] = _rebuild(node, [inlined[part] for part in node.parts])
            missing.subtract(users[node])
            ready += [user for user in dict.fromkeys(users[node]) if not missing[user]]
    return inlined


def _relaxed(expr: Node) -> Node:
    """More texts and a smaller automaton."""
    if isinstance(expr, Repeat) and max(expr.least, expr.most or 0) > _MAX_EXACT_COUNT:
        return repeat(_relaxed(expr.item), min(expr.least, 1))
    return _rebuild(expr, list(map(_relaxed, expr.parts)))


def _too_greedy(nodes: list[Node], lexemes: dict[Node, Node], parts: Callable[[Node], tuple[Node, ...]]) -> set[Node]:
    """The lexemes that could go on over a character which, after some complete lexeme, begins the next one."""
    nfa, listed = finite.Nfa(), list(lexemes)
    ends, starts = [], []
    for node in listed:
        ends.append(nfa.add(alt([]), nfa.DONE))
        starts.append(nfa.add(without_empty(_relaxed(lexemes[node])), ends[-1]))
    firsts = [[edge[:2] for edge in nfa.step(nfa.closure([start]))] for start in starts]
    followers = _followers(nodes, lexemes, parts)
    following = {end: {span for i in after for span in firsts[i]} for end, after in zip(ends, followers, strict=True)}
    greedy: set[Node] = set()

    def step(state: frozenset[int]) -> list[finite.Edge[frozenset[int]]]:
        edges = list(nfa.step(state))
        wanted = {span for member in state for span in following.get(member, ())}
        spend(len(edges) * len(wanted) // 8)
        for low, high, target in edges:
            if any(low <= last and first <= high for first, last in wanted):
                greedy.update(listed[bisect(ends, member) - 1] for member in target)
        return edges

    finite.explore(nfa.closure(starts), step, bool)
    return greedy


def _followers(
    nodes: list[Node], lexemes: dict[Node, Node], parts: Callable[[Node], tuple[Node, ...]]
) -> list[list[int]]:
    """For each lexeme, the indices of those that can come next. Each stands for one character of a grammar."""
    outline = {node: Rule() for node in nodes}
    for index, (node, expr) in enumerate(lexemes.items()):
        position = Chars(((index, index),))
        outline[node].body = position if expr.shortest else optional(position)
    for node in nodes:
        if node not in lexemes:
            outline[node].body = _rebuild(node, [outline[part] for part in parts(node)])
    positions = Positions(outline[nodes[0]], lambda _: ())
    indices = {position: index for index, _, (position,) in positions.by_character}
    after = {
        index: [indices[position] for position in positions.after(members)]
        for index, _, members in positions.by_character
    }
    return [after.get(index, []) for index in range(len(lexemes))]
