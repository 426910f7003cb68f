"""Build whole finite automata, for intersections, exclusions and arithmetic."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from vocabridge.tree import charsets
from vocabridge.tree.charsets import Ranges
from vocabridge.tree.limits import spend
from vocabridge.tree.node_terms import NodeTerms
from vocabridge.tree.nodes import ANY_TEXT, NOTHING, Dfa, Node, reachable
from vocabridge.tree.terms import DEAD, Term

Product = tuple[Term, ...]


def explore[S: Hashable](
    start: S, step: Callable[[S], Iterable[tuple[Ranges, S]]], is_final: Callable[[S], bool]
) -> Node:
    """The automaton of the states that `step` can reach, without those from which no text can end."""
    edges: dict[S, dict[S, list[tuple[int, int]]]] = {}
    sources = defaultdict(list)

    def targets(state: S) -> Iterable[S]:
        edges[state] = defaultdict(list)
        for ranges, target in step(state):
            spend(7 + len(ranges))
            edges[state][target] += ranges
            sources[target].append(state)
        return edges[state]

    states = reachable([start], targets)
    nearest_first = [state for state in states if is_final(state)]
    distances = dict.fromkeys(nearest_first, 0)
    for state in nearest_first:
        for source in sources[state]:
            if source not in distances:
                distances[source] = distances[state] + 1
                nearest_first.append(source)
    if start not in distances:
        return NOTHING
    numbers = {state: number for number, state in enumerate(filter(distances.__contains__, states))}
    table = [
        tuple((charsets.union(ranges), numbers[to]) for to, ranges in edges[state].items() if to in numbers)
        for state in numbers
    ]
    return Dfa(tuple(table), tuple(distances[state] for state in numbers))


def combine(terms: NodeTerms, wanted: Sequence[Node], unwanted: Sequence[Node] = ()) -> Node:
    """The texts that all of the first match, and none of the second."""
    wanted = wanted or [ANY_TEXT]
    count = len(wanted)

    def step(state: Product) -> Iterator[tuple[Ranges, Product]]:
        return (edge for edge in _product_edges(terms, state) if DEAD not in edge[1][:count])

    def is_final(state: Product) -> bool:
        return all(term.is_final for term in state[:count]) and not any(term.is_final for term in state[count:])

    return explore(tuple(map(terms.of, [*wanted, *unwanted])), step, is_final)


def overlaps(terms: NodeTerms, nodes: Sequence[Node]) -> list[frozenset[int]]:
    """For every text there is, the indices of the nodes that match it."""
    start = tuple(map(terms.of, [*nodes, ANY_TEXT]))
    states = reachable([start], lambda state: (target for _, target in _product_edges(terms, state)))
    return list(dict.fromkeys(frozenset(i for i, term in enumerate(state[:-1]) if term.is_final) for state in states))


def substrings(text: str) -> Node:
    """Every part of a text. A state is the positions at which what has been read ends in it."""

    def step(ends: Sequence[int]) -> Iterator[tuple[Ranges, Sequence[int]]]:
        spend(len(ends) // 2)
        following = defaultdict(list)
        for end in ends:
            if end < len(text):
                following[text[end]].append(end + 1)
        return ((charsets.of(char), tuple(found)) for char, found in following.items())

    start: Sequence[int] = range(len(text))
    return explore(start, step, lambda _: True)


def _product_edges(terms: NodeTerms, state: Product) -> Iterator[tuple[Ranges, Product]]:
    for part, rests in terms.overlay(list(map(terms.edges, state))).items():
        spend(2 + len(state) // 2)
        yield part.ranges, tuple([rests.get(index, DEAD) for index in range(len(state))])
