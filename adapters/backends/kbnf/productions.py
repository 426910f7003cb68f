"""Flatten a tree into plain productions that kbnf compiles quickly.

kbnf expands every combination of the symbols in a rule that can be empty, and builds a whole automaton for each
regex. So here no symbol is empty, and a regex with a large automaton is taken apart into rules.
"""

from collections.abc import Callable, Iterable

from vocabridge.backends.dfa_writer import as_rules
from vocabridge.backends.kbnf.syntax import quote
from vocabridge.errors import GrammarError
from vocabridge.tree import analysis, finite
from vocabridge.tree.lengths import without_empty
from vocabridge.tree.limits import spend
from vocabridge.tree.nodes import (
    EMPTY,
    Alt,
    Dfa,
    Lexeme,
    Node,
    Repeat,
    Rule,
    Seq,
    Substring,
    Text,
    alt,
    lexeme,
    repeat,
    seq,
)
from vocabridge.tree.regex_writer import write_regex

Symbol = int | str  # a nonterminal's number, or a terminal as KBNF writes it
Production = tuple[Symbol, ...]
Rules = dict[int, list[Production]]
Fits = Callable[[str, int], bool]  # whether the automaton of a regex terminal fits in so many bytes

_MAX_REGEX_ATOMS = 1000  # kbnf puts no bound on the work that comes before the automaton
_MAX_SYMBOLS = 16  # in a production, because kbnf's parser recurses on each
_AUTOMATON_BYTES = (1 << 13, 1 << 15, 1 << 17, 1 << 19)  # tried in turn, to learn what a regex costs
_LAST_RESORT_BYTES = (1 << 21, 1 << 23)  # for a short regex that cannot be taken apart
_BLOCK = 8
_LONG_TEXT = 1000


def in_blocks(item: Node, least: int, most: int | None, then: Node = EMPTY, mode: str = "") -> Node:
    """A long repetition and what follows it, as rules that count regexes of a few items each."""
    block = Lexeme(repeat(item, _BLOCK, _BLOCK), mode)
    blocks, rest = divmod(least, _BLOCK)
    needed = seq(repeat(block, blocks, blocks), lexeme(repeat(item, rest, rest)))
    if most is None:
        return seq(needed, lexeme(repeat(item), then))
    blocks, rest = divmod(most - least, _BLOCK)
    early = seq(repeat(block, 0, blocks - 1), lexeme(repeat(item, 0, _BLOCK - 1), then))
    return seq(needed, alt([early, seq(repeat(block, blocks, blocks), lexeme(repeat(item, 0, rest), then))]))


class Productions:
    """`rules[0]` is the start. Each rule matches its node's texts, except for the empty one."""

    def __init__(self, root: Node, fits: Fits) -> None:
        self.rules: Rules = {}
        self.automaton_bytes = 0
        self._fits = fits
        self._pending: list[tuple[int, Node]] = []
        self._symbols: dict[Node, Symbol] = {}
        self._counters: dict[tuple[Symbol, int, bool], int] = {}
        self._fitting: dict[str, bool] = {}
        self._stretchy: set[Symbol] = set()  # terminals whose matches differ in length
        self._nullable = analysis.nullable(root)
        self.matches_empty = root in self._nullable
        # kbnf's own #substrs mixes up different texts and cuts characters in two, but a long text needs its speed.
        texts = [node.text for node in self._nullable if isinstance(node, Substring) and len(node.text) > _LONG_TEXT]
        self._native_text = max(sorted(texts), key=len, default=None)
        self._defer(root)
        for number, node in self._pending:
            self.rules[number] = list(dict.fromkeys(filter(None, self._expand(node, number))))

    def _add(self, productions: list[Production]) -> int:
        spend(10)
        self.rules[len(self.rules)] = productions
        return len(self.rules) - 1

    def _defer(self, node: Node) -> int:
        self._pending.append((self._add([]), node))
        return len(self.rules) - 1

    def _symbol(self, node: Node) -> Symbol:
        if node not in self._symbols:
            terminal = self._terminal(node)
            self._symbols[node] = self._defer(node) if terminal is None else terminal
        return self._symbols[node]

    def _terminal(self, node: Node) -> str | None:
        match node:
            case Text() if node.text:
                spend(2 * len(node.text))
                return quote(node.text)
            case Substring() if node.text == self._native_text:
                spend(2 * len(node.text))
                return "#substrs" + quote(node.text)
            case Text() | Substring() | Seq() | Alt() | Repeat() | Rule():
                return None
            case Lexeme():
                return self._regex(node.item, node.mode)
        return self._regex(node, "")

    def _regex(self, item: Node, mode: str) -> str | None:
        if item.size > _MAX_REGEX_ATOMS:
            return None
        is_fixed = mode != "ex" and item.shortest == item.longest
        # An early end spares kbnf an item that lingers for one more byte, which keeps it from freeing memory.
        pattern = write_regex(item if mode == "ex" else without_empty(item))
        terminal = f"#{'e' if is_fixed else mode}{quote(pattern)}"
        if terminal not in self._fitting:
            sizes = _AUTOMATON_BYTES + (_LAST_RESORT_BYTES if mode and item.size < 100 else ())
            size = next((size for size in sizes if self._fits(terminal, size)), None)
            spend((size or sizes[-1]) * (200 + item.size) // 6_000)
            self._fitting[terminal] = size is not None
            self.automaton_bytes += size or 0
        if not is_fixed:
            self._stretchy.add(terminal)
        return terminal if self._fitting[terminal] else None

    def _expand(self, node: Node, number: int) -> list[Production]:
        match node:
            case Text(text=""):
                return []
            case Rule():
                return self._options([node.body]) if isinstance(node.body, Rule) else self._expand(node.body, number)
            case Alt():
                return self._options(node.items)
            case Seq():
                return self._sequence(node.items, [()])
            case Repeat():
                return self._repeat(node, number)
        if terminal := self._terminal(node):
            return [(terminal,)]
        rewritten = _substrings(node) if isinstance(node, Substring) else _take_apart(node)
        self._nullable |= analysis.nullable(rewritten)
        return self._options([rewritten])

    def _options(self, options: Iterable[Node], heads: tuple[Production, ...] = ((),)) -> list[Production]:
        sequences = (option.items if isinstance(option, Seq) else (option,) for option in options)
        return [production for items in sequences for production in self._sequence(items, list(heads))]

    def _sequence(self, items: Iterable[Node], ways: list[Production]) -> list[Production]:
        """Each way, followed by the items. What came before becomes a rule whenever there is too much of it."""
        for item in items:
            if item is EMPTY:
                continue
            symbol, is_optional = self._symbol(item), item in self._nullable
            if self._needs_rule(ways, symbol, is_optional):
                ways = [(self._add(list(filter(None, ways))),), *([()] if () in ways else [])]
            ways = [(*way, symbol) for way in ways] + (ways if is_optional else [])
            spend(4 + 4 * len(ways))
        return ways

    def _needs_rule(self, ways: list[Production], symbol: Symbol, is_optional: bool) -> bool:
        # kbnf drops its own #substrs from a production, which must not bring a nonterminal to the end of it.
        if is_optional and (len(ways) > 2 or (self._native_text and len(ways[0]) > 1)):
            return True
        # kbnf merges equal items only where a rule ends. Without that, each `.*` in a row multiplies them.
        return len(ways[0]) >= _MAX_SYMBOLS or (symbol in self._stretchy and not self._stretchy.isdisjoint(ways[0]))

    def _repeat(self, node: Repeat, number: int) -> list[Production]:
        least = 1 if node.item in self._nullable else max(node.least, 1)
        if node.most is None and least == 1:
            # With the item's own alternatives written in, kbnf can forget each item once it has passed.
            body = node.item.body if isinstance(node.item, Rule) else node.item
            return self._options(body.items if isinstance(body, Alt) else [body], heads=((number,), ()))
        symbol = self._symbol(node.item)
        if node.most is None:
            return [(self._count(symbol, least, exact=True),), (number, symbol)]
        rest = self._count(symbol, node.most - least + 1, exact=False)
        return [(self._count(symbol, least - 1, exact=True), rest) if least > 1 else (rest,)]

    def _count(self, symbol: Symbol, count: int, exact: bool) -> Symbol:
        """Exactly `count` of a symbol, or from one to `count`. Doubling takes a number of rules logarithmic in it."""
        if count == 1:
            return symbol
        if (key := (symbol, count, exact)) not in self._counters:
            half = 1 << (count - 1).bit_length() - 1
            more = self._count(symbol, half, exact=True), self._count(symbol, count - half, exact)
            self._counters[key] = self._add([more] if exact else [more, (self._count(symbol, half, exact),)])
        return self._counters[key]


def _substrings(node: Substring) -> Node:
    dfa = finite.substrings(node.text)
    assert isinstance(dfa, Dfa)
    return as_rules(dfa)


def _take_apart(whole: Node) -> Node:
    """A regex as rules over smaller regexes. The parser then follows the paths that the automaton could not list."""
    item = whole.item if isinstance(whole, Lexeme) else whole
    is_special = isinstance(whole, Lexeme) and whole.mode
    if is_special or not item.parts:
        raise GrammarError("a regex's automaton is past kbnf's size limit, and it cannot be taken apart")
    if isinstance(item, Repeat):
        if max(item.least, item.most or 0) > 4 * _BLOCK and not item.item.parts:
            return in_blocks(item.item, item.least, item.most)
        return repeat(lexeme(item.item), item.least, item.most)
    middle = len(item.parts) // 2
    halves = item.parts[:middle], item.parts[middle:]
    if isinstance(item, Seq):
        return seq(*(lexeme(*half) for half in halves))
    return alt(lexeme(alt(half)) for half in halves)
