"""JSON inside a string, for `jsonOf`: the key of a `dict[int, str]`, or a `Decimal` in quotes."""

from vocabridge.tree import finite, spelling
from vocabridge.tree.json_nodes import String
from vocabridge.tree.lowering import Lowering
from vocabridge.tree.node_terms import NodeTerms
from vocabridge.tree.nodes import ANY, ANY_TEXT, NOTHING, Chars, Dfa, Lexeme, Node, Rule, rebuilt, repeat, seq, walk

_PLAIN = Chars(spelling.unescaped(ANY.ranges))
_MAX_VISITS = 3  # to one rule, inside itself; a string's content cannot recurse


def as_content(terms: NodeTerms, value: Node) -> Node:
    """The texts of a JSON value, as a regex or a finite automaton."""
    content = _without_rules(_Embedding(terms, value).root, ())
    return finite.combine(terms, [content]) if any(isinstance(node, Dfa) for node in walk(content)) else content


class _Embedding(Lowering):
    def __init__(self, terms: NodeTerms, root: Node) -> None:
        self._terms = terms
        super().__init__(root)

    def leaf(self, node: Node) -> Node:
        return node

    def string(self, node: String) -> Node:
        plain = repeat(_PLAIN, 0, node.most)
        return seq('"', plain if node.content is ANY_TEXT else finite.combine(self._terms, [node.content, plain]), '"')


def _without_rules(node: Node, inside: tuple[Node, ...]) -> Node:
    if isinstance(node, Rule):
        return NOTHING if inside.count(node) == _MAX_VISITS else _without_rules(node.body, (*inside, node))
    return node.item if isinstance(node, Lexeme) else rebuilt(node, [_without_rules(p, inside) for p in node.parts])
