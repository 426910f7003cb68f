"""Prepare a grammar of rules for the automaton, which reads from the left and so cannot enter a rule inside itself."""

from collections.abc import Iterator

from vocabridge.errors import GrammarError
from vocabridge.tree import analysis
from vocabridge.tree.nodes import Alt, Lexeme, Node, Repeat, Rule, Seq, Text, alt, reachable, repeat, seq


def substitutes_for_rules(root: Node) -> dict[Node, Node]:
    """One lexeme for each part without recursion, and a loop for each rule that begins with itself.

    `list ::= list "," item | item` becomes `item ("," item)*`. Any other left recursion is refused.
    """
    regular = analysis.regular_parts(root)
    substitutes: dict[Node, Node] = {
        node: Lexeme(regex) for node, regex in regular.items() if not isinstance(node, Text | Lexeme)
    }
    for node in analysis.bottom_up(root):
        if isinstance(node, Rule) and (loop := _as_loop(node)):
            substitutes[node] = loop
    nullable = analysis.nullable(root)

    def may_be_empty(node: Node) -> bool:
        if isinstance(node, Repeat):
            return not node.least or may_be_empty(node.item)
        if isinstance(node, Seq | Alt) and node not in nullable:  # it may be part of a new loop
            return (all if isinstance(node, Seq) else any)(map(may_be_empty, node.items))
        return node in nullable

    def leftmost(node: Node) -> Iterator[Node]:
        for part in () if node in regular else substitutes.get(node, node).parts:
            yield part
            if isinstance(substitutes.get(node, node), Seq) and not may_be_empty(part):
                return

    nodes = reachable([root], lambda node: () if node in regular else substitutes.get(node, node).parts)
    graph = {node: list(leftmost(node)) if isinstance(node, Rule | Seq | Alt | Repeat) else [] for node in nodes}
    if analysis.cycles(graph):
        raise GrammarError("the automaton cannot follow rules that begin with each other; use another backend")
    return substitutes


def can_follow(root: Node) -> bool:
    try:
        substitutes_for_rules(root)
    except GrammarError:
        return False
    return True


def _as_loop(rule: Rule) -> Node | None:
    options = reachable([rule.body], lambda node: node.items if isinstance(node, Alt) else ())
    firsts, sequels = [], []
    for option in options:
        if isinstance(option, Seq) and option.items[0] is rule:
            sequels.append(seq(*option.items[1:]))
        elif not isinstance(option, Alt):
            firsts.append(option)
    return Seq((alt(firsts), repeat(alt(sequels)))) if sequels else None
