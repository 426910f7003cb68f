"""Write plain rules in llguidance's Lark."""

from collections.abc import Callable, Mapping

import numpy as np

from vocabridge.backends.llguidance.lowering import Both
from vocabridge.tree.composed import Token
from vocabridge.tree.lengths import without_empty
from vocabridge.tree.limits import spend
from vocabridge.tree.nodes import NOTHING, Alt, Chars, Lexeme, Node, Repeat, Text, reachable
from vocabridge.tree.regex_writer import write_regex
from vocabridge.vocab.vocabulary import Vocabulary

Parts = Callable[[Node], tuple[Node, ...]]

_MAX_INLINE_RANGES = 8


def write_lark(
    root: Node,
    lexemes: Mapping[Node, Node] | None = None,
    parts: Parts = lambda node: node.parts,
    vocab: Vocabulary | None = None,
) -> str:
    """`lexemes` gives the regex for each node that is to be one. By default, those are the leaves."""

    def regex_of(node: Node) -> Node | None:
        if lexemes is not None:
            return lexemes.get(node)
        return node.item if isinstance(node, Lexeme) else node if isinstance(node, Text | Chars) else None

    nodes = reachable([root], lambda node: () if regex_of(node) else parts(node))
    rules = {node: f"r{number}" for number, node in enumerate(nodes)}
    terminals = _Terminals()
    lines = ["start: r0"]
    for node, name in rules.items():
        spend(10)  # for what llguidance does with each rule
        if isinstance(node, Token) and vocab:
            body = write_token(node, vocab)
        elif regex := regex_of(node):
            body = terminals.lexeme(regex)
        else:
            body = _joined(node, [rules[part] for part in parts(node)])
        lines.append(f"{name}: {body}")
    return "\n".join([*lines, *terminals.lines()])


def write_token(node: Token, vocab: Vocabulary) -> str:
    if not node.is_negated:
        return f"<[{','.join(map(str, node.ids))}]>"
    spend(vocab.size // 100)
    allowed = vocab.is_text.copy()
    allowed[list(node.ids)] = False
    bounds = np.flatnonzero(np.diff(allowed, prepend=False, append=False)).reshape(-1, 2)
    return f"<[{','.join(f'{first}-{end - 1}' for first, end in bounds.tolist())}]>"


class _Terminals:
    """Each part of a regex gets a name, so that one which is used many times is written once."""

    def __init__(self) -> None:
        self._names: dict[Node, str] = {}
        self._named: list[Node] = []

    def lexeme(self, regex: Node) -> str:
        filled = without_empty(regex)
        return '""' if filled is NOTHING else self._reference(filled) + ("" if regex.shortest else "?")

    def lines(self) -> list[str]:
        return [f"{self._names[node]}: {self._definition(node)}" for node in self._named]

    def _reference(self, node: Node) -> str:
        if isinstance(node, Text) or (isinstance(node, Chars) and len(node.ranges) <= _MAX_INLINE_RANGES):
            return self._definition(node)
        if node not in self._names:
            self._names[node] = f"T{len(self._named)}"
            self._named.append(node)
        return self._names[node]

    def _definition(self, node: Node) -> str:
        if isinstance(node, Text | Chars):
            return f"/{write_regex(node)}/" if node.longest else '""'
        return _joined(node, list(map(self._reference, node.parts)))


def _joined(node: Node, names: list[str]) -> str:
    spend(4 + len(names))
    if isinstance(node, Repeat):
        return f"{names[0]}{{{node.least},{'' if node.most is None else node.most}}}"
    if isinstance(node, Both):
        return f"{names[0]} & {'~' * node.is_negated}{names[1]}"
    return (" | " if isinstance(node, Alt) else " ").join(names)
