"""The patterns of one schema, each read once."""

from functools import cache

from vocabridge.readers.regex import read_pattern
from vocabridge.tree import finite


class Patterns:
    def __init__(self) -> None:
        self.expr = cache(read_pattern)
        self.automaton = cache(lambda pattern: finite.from_expr(self.expr(pattern)))
