"""Choose lexemes for a grammar of characters, without changing its language.

llguidance is fast inside a lexeme, but its lexer is greedy and never backs up: after `[a-z]+`, a following `"a"` can
never match. So the largest parts without recursion become lexemes, and those that could swallow what follows are
then taken apart.
"""

from collections.abc import Iterator
from functools import cache
from itertools import count

from vocabridge.backends.llguidance.lark_writer import Parts
from vocabridge.backends.positions import Positions
from vocabridge.errors import GrammarError
from vocabridge.tree.analysis import regular_parts
from vocabridge.tree.composed import Token
from vocabridge.tree.lengths import without_empty
from vocabridge.tree.limits import limited_work, spend
from vocabridge.tree.node_terms import NodeTerms
from vocabridge.tree.nodes import EMPTY, Chars, Node, Repeat, Rule, Text, optional, reachable, rebuilt, repeat
from vocabridge.tree.terms import Term

_MAX_EXACT_COUNT = 8
_MAX_ATTEMPTS = 3
_MAX_STEPS_FOR_AN_ATTEMPT = 300_000

_State = frozenset[tuple[int, Term]]  # what is left of each lexeme that the lexer may be in, by its index


def choose_lexemes(root: Node) -> tuple[dict[Node, Node], Parts]:
    """The regex for each node that is to be a lexeme, and the parts of every other node."""
    regular, parts, terms = regular_parts(root), cache(_parts), NodeTerms()
    split: set[Node] = set()
    is_slow = False
    for attempt in count():
        nodes = reachable([root], lambda node: () if node in regular else parts(node))
        lexemes = {node: regular[node] for node in nodes if node in regular}
        if root in lexemes or all(map(_is_character, lexemes)):
            break
        try:
            with limited_work(_MAX_STEPS_FOR_AN_ATTEMPT) as work:
                greedy = _too_greedy(terms, nodes, lexemes, parts)
        except GrammarError:  # single characters are always safe
            greedy, is_slow = {node for node in lexemes if not _is_character(node)}, True
        spend(work.spent)
        if not greedy:
            break
        if is_slow or attempt >= _MAX_ATTEMPTS:  # one level at a time would take too long
            greedy = set(reachable(greedy, lambda node: [part for part in parts(node) if not _is_character(part)]))
        split |= greedy
        for node in greedy:
            regular.pop(node, None)
            # `regular_parts` looks inside neither a text nor a lexeme.
            regular.update({part: part for part in parts(node) if part not in regular and part not in split})
    return lexemes, parts


def _is_character(node: Node) -> bool:
    return isinstance(node, Chars) or (isinstance(node, Text) and len(node.text) <= 1)


def _parts(node: Node) -> tuple[Node, ...]:
    return tuple(map(Text, node.text)) if isinstance(node, Text) else node.parts


def _relaxed(regex: Node) -> Node:
    """More texts and a smaller automaton."""
    if isinstance(regex, Repeat) and max(regex.least, regex.most or 0) > _MAX_EXACT_COUNT:
        return repeat(_relaxed(regex.item), min(regex.least, 1))
    return rebuilt(regex, list(map(_relaxed, regex.parts)))


def _too_greedy(terms: NodeTerms, nodes: list[Node], lexemes: dict[Node, Node], parts: Parts) -> set[Node]:
    """The lexemes that could go on over a character which, after some complete lexeme, begins the next one."""
    listed = list(lexemes)
    starts = [terms.of(without_empty(_relaxed(lexemes[node]))) for node in listed]
    followers = _followers(nodes, lexemes, parts)
    greedy: set[Node] = set()

    def successors(state: _State) -> Iterator[_State]:
        nexts = {starts[after] for index, term in state if term.is_final for after in followers[index]}
        lexing = list(state)
        for rests in terms.overlay([terms.edges(term) for term in [*(term for _, term in lexing), *nexts]]).values():
            target = frozenset((lexing[at][0], rest) for at, rest in rests.items() if at < len(lexing))
            if len(target) < len(rests):
                greedy.update(listed[index] for index, _ in target)
            yield target

    reachable([frozenset(enumerate(starts))], successors)
    return greedy


def _followers(nodes: list[Node], lexemes: dict[Node, Node], parts: Parts) -> list[list[int]]:
    """For each lexeme, the indices of those that can come next. Each stands for one character of a grammar."""
    skeleton = {node: Rule() for node in nodes}
    for index, (node, regex) in enumerate(lexemes.items()):
        stand_in = Chars(((index, index),))
        skeleton[node].body = stand_in if regex.shortest else optional(stand_in)
    for node in nodes:
        if node not in lexemes:
            # Passing over a token lets more lexemes follow each other, which errs on the safe side.
            skeleton[node].body = (
                EMPTY if isinstance(node, Token) else rebuilt(node, [skeleton[part] for part in parts(node)])
            )
    positions = Positions(skeleton[nodes[0]])
    indices = {position: index for index, _, (position,) in positions.by_character}
    after = {index: [indices[each] for each in positions.after(found)] for index, _, found in positions.by_character}
    return [after.get(index, []) for index in range(len(lexemes))]
