"""The KBNF text that kbnf is given."""

from vocabridge.backends.kbnf.lowering import KbnfLowering
from vocabridge.backends.kbnf.productions import Fits, Productions
from vocabridge.backends.kbnf.workarounds import work_around_faults
from vocabridge.errors import GrammarError
from vocabridge.tree.limits import check, limited_work
from vocabridge.tree.nodes import Node

_MAX_RULES = 60_000  # kbnf numbers them in 16 bits


class KbnfText:
    def __init__(self, tree: Node, fits: Fits) -> None:
        with limited_work():
            self.lowered = KbnfLowering(tree)
            productions = Productions(self.lowered.root, fits)
            rules = work_around_faults(productions.rules)
        self.automaton_bytes = productions.automaton_bytes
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
