"""kbnf's own `#substrs` and `#ex` work on bytes, so they would allow half a character."""

from vocabridge.backends import NewParser, Parser, automaton
from vocabridge.masks import both
from vocabridge.readers.source import Source
from vocabridge.tree.analysis import bottom_up
from vocabridge.tree.nodes import Lexeme, Node, Substring
from vocabridge.vocab.vocabulary import Vocabulary


def with_whole_characters(new_parser: NewParser, grammar: Source, vocab: Vocabulary) -> NewParser:
    if not any(map(_works_on_bytes, bottom_up(grammar.tree))):
        return new_parser
    new_utf8_parser = automaton.compile_grammar(Source("regex", "(?s).*"), vocab)
    return lambda: _Both(new_parser(), new_utf8_parser())


def _works_on_bytes(node: Node) -> bool:
    if isinstance(node, Substring):
        return not node.text.isascii()
    return isinstance(node, Lexeme) and node.mode == "ex"


class _Both(Parser):
    def __init__(self, parser: Parser, utf8: Parser) -> None:
        self.substitutes, self.shared_bytes = parser.substitutes, parser.shared_bytes
        self._parser, self._utf8 = parser, utf8

    def mask(self) -> bytes:
        allowed = self._utf8.mask()
        return both(self._parser.mask()[: len(allowed)], allowed)

    def accept(self, token_id: int) -> bool:
        return self._utf8.accept(token_id) and self._parser.accept(token_id)

    def can_stop(self) -> bool:
        return self._utf8.can_stop() and self._parser.can_stop()

    def rollback(self, count: int) -> bool:
        return self._utf8.rollback(count) and self._parser.rollback(count)

    def fork(self) -> Parser | None:
        parser, utf8 = self._parser.fork(), self._utf8.fork()
        return parser and utf8 and _Both(parser, utf8)
