"""Write a finite automaton as rules, or as one regex. `write` gives the node for a set of characters."""

import heapq
from collections.abc import Callable

from vocabridge.tree.charsets import Ranges
from vocabridge.tree.nodes import EMPTY, NOTHING, Chars, Dfa, Node, Rule, alt, repeat, seq

Write = Callable[[Ranges], Node]

_START, _END = -1, -2


def as_rules(dfa: Dfa, write: Write = Chars) -> Node:
    """Each state becomes a rule for the texts that lead to it. That left recursion costs a parser no memory."""
    written = {ranges: write(ranges) for ranges in {ranges for edges in dfa.edges for ranges, _ in edges}}
    rules = [Rule() for _ in dfa.edges]
    ways: list[list[Node]] = [[] if state else [EMPTY] for state in range(len(rules))]
    for rule, edges in zip(rules, dfa.edges, strict=True):
        for ranges, target in edges:
            ways[target].append(seq(rule, written[ranges]))
    for rule, found in zip(rules, ways, strict=True):
        rule.body = alt(found)
    return alt(rule for rule, distance in zip(rules, dfa.distances, strict=True) if not distance)


def as_regex(dfa: Dfa, write: Write = Chars) -> Node:
    """Take out one state after another, joining each edge into it with each edge out of it.

    The result uses its parts many times over, so written out in full it can be huge.
    """
    leaving: dict[int, dict[int, Node]] = {_START: {0: EMPTY}}
    sources: dict[int, set[int]] = {state: set() for state in (_END, *range(len(dfa.edges)))}
    for state, edges in enumerate(dfa.edges):
        leaving[state] = {target: write(ranges) for ranges, target in edges}
        if not dfa.distances[state]:
            leaving[state][_END] = EMPTY
    for state, targets in leaving.items():
        for target in targets:
            sources[target].add(state)

    def new_edges(state: int) -> int:
        return len(sources[state] - {state}) * len(leaving[state].keys() - {state})

    queue = [(0, -state) for state in reversed(range(len(dfa.edges)))]
    while queue:
        expected, negated = heapq.heappop(queue)
        if new_edges(state := -negated) > expected:
            heapq.heappush(queue, (new_edges(state), negated))
            continue
        targets = leaving.pop(state)
        loop = repeat(targets.pop(state, NOTHING))
        for target in targets:
            sources[target].remove(state)
        for source in sources.pop(state) - {state}:
            into = leaving[source].pop(state)
            for target, onward in targets.items():
                leaving[source][target] = alt([leaving[source].get(target, NOTHING), seq(into, loop, onward)])
                sources[target].add(source)
    return leaving[_START][_END]
