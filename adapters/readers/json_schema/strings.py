"""JSON strings: lengths, patterns and formats."""

import math
from functools import cache

from vocabridge.backends.kbnf.productions import in_blocks
from vocabridge.errors import GrammarError
from vocabridge.readers.json_schema import formats, spelling
from vocabridge.readers.json_schema.branches import Branch
from vocabridge.readers.json_schema.patterns import Patterns
from vocabridge.readers.regex import read_regex
from vocabridge.tree import finite
from vocabridge.tree.nodes import (
    ANY,
    NOTHING,
    Alt,
    Assertion,
    Lookahead,
    Node,
    Repeat,
    Rule,
    Seq,
    alt,
    lexeme,
    repeat,
    seq,
    walk,
)

KEYWORDS = ("pattern", "format", "substringOf", "$without", "$except", "maxLength", "minLength")

_MAX_COUNTED_STATES = 1500
_FEW = 3
_MAX_TRIE_DEPTH = 60


class Strings:
    def __init__(self, patterns: Patterns) -> None:
        self._patterns = patterns
        self._character = read_regex(spelling.ANY_CHARACTER)
        self._rest = lexeme(repeat(self._character), '"')
        self._free = cache(self._of_length)

    def fits(self, branch: Branch, text: str) -> bool:
        least, most = branch.counts("Length")
        return (
            least <= len(text) <= (math.inf if most is None else most)
            and all(text in whole for whole in branch.all("substringOf"))
            and all(self._patterns.automaton(pattern).accepts(text) for pattern in self._wanted(branch))
            and not any(self._patterns.automaton(pattern).accepts(text) for pattern in branch.all("$without"))
        )

    def strings(self, branch: Branch) -> Node:
        exprs, (least, most) = list(map(self._patterns.expr, self._wanted(branch))), branch.counts("Length")
        excluded = [value for value in branch.excluded() if isinstance(value, str)]
        if most is not None and most < least:
            return NOTHING
        if not (exprs or branch.all("$without") or branch.all("substringOf")):
            if not excluded:
                return self._free(least, most)
            if (least, most) == (0, None) and max(map(len, excluded)) <= _MAX_TRIE_DEPTH:
                return spelling.any_but(excluded, self._rest)
        schema, keyword = branch.source(*KEYWORDS)
        with schema.blame(keyword):
            return self._constrained(branch, exprs, excluded)

    def _wanted(self, branch: Branch) -> list[str]:
        """The patterns, having checked that each can be read."""
        found = []
        for schema in branch:
            if (name := schema.keywords.get("format")) in formats.UNSUPPORTED:
                raise schema.error("format", f"{name!r} is not supported")
            found += [formats.PATTERNS[name]] if name in formats.PATTERNS else []
            if "pattern" in schema.keywords:
                found.append(schema.keywords["pattern"])
                with schema.blame("pattern"):
                    self._patterns.expr(found[-1])
        return list(dict.fromkeys(found))

    def _of_length(self, least: int, most: int | None) -> Node:
        return Rule(seq('"', in_blocks(self._character, least, most, seq('"'), mode="e")))

    def _constrained(self, branch: Branch, exprs: list[Node], excluded: list[str]) -> Node:
        wholes = branch.all("substringOf")
        least, most = branch.counts("Length")
        if most is not None and any(len(whole) <= most for whole in wholes):
            most = None
        exprs = _within(exprs, least, most)
        unwanted = [*map(self._patterns.automaton, branch.all("$without"))]
        unwanted += [finite.from_expr(alt(map(seq, excluded)))] if excluded else []
        if len(exprs) == 1 and not unwanted and not wholes and _is_regex(exprs[0]):
            return lexeme('"', spelling.spell(exprs[0]), '"')
        wanted = [*map(finite.from_expr, exprs), *map(finite.substrings, wholes)]
        return seq('"', finite.combine(wanted, unwanted).to_rules(lambda r: lexeme(spelling.spell_chars(r))), '"')


def _is_regex(expr: Node) -> bool:
    return not any(isinstance(node, Assertion | Lookahead) for node in walk(expr))


def _within(exprs: list[Node], least: int, most: int | None) -> list[Node]:
    """Expressions whose common texts also have a length within the bounds."""
    if any(expr.shortest >= least for expr in exprs):
        least = 0
    if most is not None and any(expr.longest <= most for expr in exprs):
        most = None
    if not least and most is None:
        return exprs
    if exprs and (counted := _recount(exprs[0], least, most)):
        return [counted, *exprs[1:]]
    if most is not None and exprs and most * exprs[0].size > _MAX_COUNTED_STATES:
        return _within([_shrink(exprs[0], most), *exprs[1:]], least, None)
    return [*exprs, repeat(ANY, least, most)]


def _recount(expr: Node, least: int, most: int | None) -> Node | None:
    """Where only one repeated character varies in length, the bounds go into its counts."""
    items = expr.items if isinstance(expr, Seq) else (expr,)
    varying = [item for item in items if item.shortest != item.longest]
    if len(varying) != 1 or not isinstance(run := varying[0], Repeat) or not run.item.shortest == run.item.longest == 1:
        return None
    others = int(expr.shortest) - run.least
    limits = [limit for limit in (run.most, most if most is None else most - others) if limit is not None]
    counted = repeat(run.item, max(run.least, least - others), min(limits, default=None))
    return seq(*(counted if item is run else item for item in items))


def _shrink(expr: Node, most: int) -> Node:
    """Counting characters alongside a pattern would take too many rules, so cap every repetition instead."""
    low, high = 0, most
    while low < high:
        cap = (low + high + 1) // 2
        low, high = (cap, high) if _capped(expr, cap).longest <= most else (low, cap - 1)
    if _capped(expr, low).longest > most or not low:
        raise GrammarError("it cannot be combined with this maxLength")
    return _capped(expr, low)


def _capped(expr: Node, cap: int) -> Node:
    match expr:
        case Seq():
            return seq(*(_capped(item, cap) for item in expr.items))
        case Alt():
            return alt(_capped(item, cap) for item in expr.items)
        case Repeat():
            # Most of the room goes to runs of characters, such as a word, rather than to the number of words.
            most = min(cap, expr.most or cap, _FEW if expr.item.longest > _FEW else cap)
            return repeat(_capped(expr.item, cap), expr.least, max(expr.least, most))
    return expr
