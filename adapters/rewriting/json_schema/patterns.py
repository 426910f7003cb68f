"""The patterns of one schema, each read once."""

from functools import cache

from vocabridge.rewriting import automata
from vocabridge.rewriting.regex_reader import read_pattern


class Patterns:
    def __init__(self) -> None:
        self.expr = cache(read_pattern)
        self.automaton = cache(lambda pattern: automata.from_expr(self.expr(pattern)))
