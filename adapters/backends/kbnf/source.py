"""The KBNF text that kbnf is given."""

import json

from vocabridge.backends.kbnf.productions import Fits, Productions
from vocabridge.backends.kbnf.workarounds import work_around_faults
from vocabridge.errors import GrammarError
from vocabridge.grammar import Grammar
from vocabridge.readers.gbnf import read_gbnf
from vocabridge.readers.json_schema.values import read_schema
from vocabridge.readers.kbnf import read_kbnf
from vocabridge.readers.regex import read_regex
from vocabridge.tree.limits import check
from vocabridge.tree.nodes import Node, alt, lexeme, seq

_MAX_RULES = 60_000  # kbnf numbers them in 16 bits


def read(grammar: Grammar) -> Node:
    match grammar.kind:
        case "kbnf":
            return read_kbnf(grammar.source, grammar.max_whitespace)
        case "gbnf":
            return read_gbnf(grammar.source)
        case "json_schema":
            return read_schema(grammar.source, grammar.max_whitespace)
        case "regex":
            return lexeme(read_regex(grammar.source))
        case "choice":
            return alt(map(seq, json.loads(grammar.source)))
    raise GrammarError(f"kbnf cannot run a {grammar.kind} grammar; use backend='llguidance'")


class Source:
    def __init__(self, root: Node, fits: Fits) -> None:
        productions = Productions(root, fits)
        rules = work_around_faults(productions.rules)
        check(len(rules), _MAX_RULES, "the number of rules after rewriting")
        self._starts = ["r0"] * bool(rules) + [""] * productions.matches_empty
        if not self._starts:
            raise GrammarError("no text matches the grammar")
        # One production a line, because kbnf's parser overflows its stack on a long list of alternatives.
        self.lines = [
            f"r{number} ::= {' '.join(f'r{symbol}' if isinstance(symbol, int) else symbol for symbol in production)};"
            for number in rules
            for production in rules[number]
        ]

    def followed_by(self, ending: str) -> str:
        return "\n".join([*(f"start ::= {start} {ending};" for start in self._starts), *self.lines])
