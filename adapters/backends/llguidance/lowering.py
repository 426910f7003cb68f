"""JSON for llguidance, whose lexer never backs up. So each string and number is one lexeme, wherever it stands."""

from vocabridge.backends.dfa_writer import as_regex, as_rules
from vocabridge.tree import finite
from vocabridge.tree.analysis import bottom_up
from vocabridge.tree.json_nodes import AnyBut, String
from vocabridge.tree.lengths import recounted
from vocabridge.tree.lowering import Lowering
from vocabridge.tree.node_terms import NodeTerms
from vocabridge.tree.nodes import (
    ANY,
    ANY_TEXT,
    Alt,
    Dfa,
    Lexeme,
    Node,
    Text,
    alt,
    lexeme,
    rebuilt,
    repeat,
    seq,
)


class Both(Node):
    """The texts of `wanted` that `other` matches too or, if it `is_negated`, does not."""

    def __init__(self, wanted: Node, other: Node, is_negated: bool = False) -> None:
        self.wanted, self.other, self.is_negated = wanted, other, is_negated

    @property
    def parts(self) -> tuple[Node, ...]:
        return self.wanted, self.other


class LarkLowering(Lowering):
    def __init__(self, root: Node, is_json: bool) -> None:
        # No regex of a useful size can divide. One number that goes digit by digit makes all of them do so,
        # or the lexeme for another would swallow its digits.
        self._splits_numbers = is_json and any(isinstance(node, Dfa) for node in bottom_up(root))
        super().__init__(root)

    def leaf(self, node: Node) -> Node:
        if not self._splits_numbers:
            return lexeme(as_regex(node)) if isinstance(node, Dfa) else node
        return as_rules(node) if isinstance(node, Dfa) else node if _is_string(node) else _by_character(node)

    def options(self, node: Alt) -> Node:
        """Constants become one lexeme, since there may be thousands."""
        texts = [item for item in node.items if isinstance(item, Text) and self.leaf(item) is item]
        others = dict.fromkeys(node.items).keys() - set(texts)
        return alt([lexeme(alt(texts)), *(self.lower(item) for item in node.items if item in others)])

    def string(self, node: String) -> Node:
        def quoted(content: Node) -> Node:
            if isinstance(content, Dfa):
                return seq('"', as_regex(content, lambda ranges: self.spelled(ranges, node.any_escape)), '"')
            return seq('"', self.spelled_regex(content, node.any_escape), '"')

        content = node.content
        if isinstance(content, AnyBut):
            return Lexeme(Both(quoted(ANY_TEXT), quoted(alt(map(Text, sorted(content.texts)))), is_negated=True))
        if node.most is None:
            return lexeme(quoted(content))
        if counted := recounted(content, 0, node.most):
            return lexeme(quoted(counted))
        return Lexeme(Both(quoted(content), quoted(repeat(ANY, 0, node.most))))


class ByCharacter(Lowering):
    """For JSON beside other text, which a lexeme might swallow. The lexemes are chosen afterwards."""

    def leaf(self, node: Node) -> Node:
        if isinstance(node, Lexeme) and node.mode:
            node = finite.combine(NodeTerms(), [node])
        return as_rules(node) if isinstance(node, Dfa) else node.item if isinstance(node, Lexeme) else node

    def string(self, node: String) -> Node:
        content = node.content
        if node.most is not None or isinstance(content, AnyBut):
            counted = None if isinstance(content, AnyBut) else recounted(content, 0, node.most)
            content = counted or finite.combine(NodeTerms(), [content, repeat(ANY, 0, node.most)])
        if isinstance(content, Dfa):
            return seq('"', as_rules(content, lambda ranges: self.spelled(ranges, node.any_escape)), '"')
        return seq('"', self.spelled_regex(content, node.any_escape), '"')


def _is_string(node: Node) -> bool:
    return isinstance(node, Text) and node.text.startswith('"')


def _by_character(node: Node) -> Node:
    return seq(*node.text) if isinstance(node, Text) else rebuilt(node, list(map(_by_character, node.parts)))
