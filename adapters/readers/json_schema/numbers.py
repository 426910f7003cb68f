"""JSON numbers. Each has a bounded number of digits, and stays finite and within its bounds as a float."""

import math
import sys
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache

from vocabridge.readers.json_schema import decimals
from vocabridge.readers.json_schema.branches import Branch, Patterns
from vocabridge.readers.json_schema.schema import type_of
from vocabridge.readers.regex import read_regex
from vocabridge.tree import finite
from vocabridge.tree.charsets import Ranges
from vocabridge.tree.json_nodes import Common
from vocabridge.tree.limits import limited_work, spend
from vocabridge.tree.node_terms import NodeTerms
from vocabridge.tree.nodes import Node, alt, lexeme, seq
from vocabridge.tree.terms import DEAD, Term

_BOUNDS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum")
KEYWORDS = (*_BOUNDS, "multipleOf", "numberPattern", "$except", "$once")

_MAX_DIGITS = 39  # enough for any 128-bit integer
_LARGEST, _SMALLEST = Fraction(repr(sys.float_info.max)), Fraction(repr(math.ulp(0)))
_NOT_WHOLE = r"-?(0|[1-9][0-9]{0,8})\.[0-9]{0,5}[1-9]"  # with more digits, a parser could round it to an integer
_INTEGER = f"-?(0|[1-9][0-9]{{0,{_MAX_DIGITS - 1}}})"
_DECIMAL = rf"{_INTEGER}(\.[0-9]{{1,{decimals.MAX_PLACES}}})?([eE][+-]?[0-9]{{1,2}})?"
# A float's repr, or its value with at most two places. So each number has no more than three spellings.
_AS_REPR = (
    r"(?!-0(\.0*)?$|-?0\.0000)-?[0-9]{1,16}(\.([0-9]{1,2}|[0-9]+[1-9]))?"
    r"|-?[1-9](\.[0-9]*[1-9])?e(-0[5-9]|-[1-9][0-9]+|\+1[6-9]|\+[2-9][0-9]|\+[1-9][0-9]{2})"
)

_Span = tuple[Fraction, Fraction]


def fits(patterns: Patterns, branch: Branch, number: float) -> bool:
    if branch.keywords.keys().isdisjoint(KEYWORDS):
        return True
    value = Fraction(repr(number))
    return (
        all(value >= bound for bound in branch.all("minimum"))
        and all(value > bound for bound in branch.all("exclusiveMinimum"))
        and all(value <= bound for bound in branch.all("maximum"))
        and all(value < bound for bound in branch.all("exclusiveMaximum"))
        and not any(value % step for step in branch.all("multipleOf"))
        and all(patterns.matches(pattern, repr(number)) for pattern in branch.all("numberPattern"))
    )


def numbers(patterns: Patterns, branch: Branch) -> Node:
    terms, types = patterns.terms, branch.types
    if "integer" in types and branch.keywords.keys().isdisjoint(KEYWORDS):
        return unbounded(has_fractions="fraction" in types)
    steps = branch.all("multipleOf")
    forms = []
    if "integer" in types:
        forms += [
            _signed(span, _integers, has_minus_zero="$once" not in branch.keywords)
            for span in _spans(branch, _lowest_integer)
        ]
    if "fraction" in types:
        write = _with_point if steps or "integer" not in types else _with_point_or_exponent
        forms += [_signed(span, write) for span in _spans(branch, _lowest_decimal)]
    node = alt(forms)
    if "integer" not in types:
        node = finite.combine(terms, [node, read_regex(_NOT_WHOLE)])
    if "$once" in branch.keywords and "fraction" in types:
        node = finite.combine(terms, [node, read_regex(_AS_REPR)])
    for pattern in branch.all("numberPattern"):
        with branch.source("numberPattern")[0].blame("numberPattern"):
            node = finite.combine(terms, [node, patterns.node(pattern)])
    for step in steps:
        with branch.source("multipleOf")[0].blame("multipleOf"):
            node = _multiples(terms, node, step)
    return lexeme(node)


@cache
def unbounded(has_fractions: bool) -> Node:
    with limited_work():  # its own, or the first grammar to need this would have fewer steps than the others
        if not has_fractions:
            return Common(read_regex(_INTEGER))
        return Common(alt([read_regex(_DECIMAL), _signed((-_LARGEST, _LARGEST), _with_exponent)]))


def _spans(branch: Branch, lowest: Callable[[Fraction, bool], Fraction]) -> list[_Span]:
    """The ranges that are left between the bounds and the excluded numbers."""

    def bound(sign: int, inclusive: str, exclusive: str) -> Fraction:
        found = [lowest(sign * value, False) for value in branch.all(inclusive)]
        found += [lowest(sign * value, True) for value in branch.all(exclusive)]
        return sign * max(found, default=-_LARGEST)

    low, high = bound(1, "minimum", "exclusiveMinimum"), bound(-1, "maximum", "exclusiveMaximum")
    spans = []
    for value in sorted(Fraction(repr(v)) for v in branch.excluded() if type_of(v) in ("integer", "fraction")):
        spans.append((low, min(high, -lowest(-value, True))))
        low = max(low, lowest(value, True))
    return [span for span in [*spans, (low, high)] if span[0] <= span[1]]


def _lowest_integer(bound: Fraction, is_exclusive: bool) -> Fraction:
    # Past 2 ** 53, a bound that was written as a float is not the decimal number that it prints as.
    if abs(bound) > 2**53 and Fraction(repr(float(bound))) == bound:
        bound = max(bound, Fraction(float(bound)))
    return Fraction(math.floor(bound) + 1 if is_exclusive else math.ceil(bound))


def _lowest_decimal(bound: Fraction, is_exclusive: bool) -> Fraction:
    """The lowest decimal that is still within the bound after a parser has rounded it to a float."""
    nearest = float(bound)
    if is_exclusive or Fraction(repr(nearest)) < bound or (bound.denominator == 1 and nearest < bound):
        above = math.nextafter(nearest, math.inf)
        return Fraction(repr(above)) if above < math.inf else 2 * _LARGEST
    return bound


def _signed(span: _Span, write: Callable[[Fraction, Fraction], Node], has_minus_zero: bool = True) -> Node:
    low, high = span
    ways = [write(max(low, Fraction(0)), high)] if high >= 0 else []
    if low < 0:
        ways.append(seq("-", write(max(-high, Fraction(0 if has_minus_zero else 1)), -low)))
    return alt(ways)


def _longest(low: Fraction) -> int:
    """The largest number that is written without an exponent, in a range that starts at `low`."""
    return int("9" * max(_MAX_DIGITS, len(str(int(low))) + 1))


def _integers(low: Fraction, high: Fraction) -> Node:
    return decimals.integers(math.ceil(low), min(math.floor(high), _longest(low)))


def _with_point(low: Fraction, high: Fraction) -> Node:
    return decimals.with_point(low, min(high, _longest(low) + 1 - _SMALLEST))


def _with_exponent(low: Fraction, high: Fraction) -> Node:
    return decimals.with_exponent(max(low, _SMALLEST), high)


def _with_point_or_exponent(low: Fraction, high: Fraction) -> Node:
    return alt([_with_point(low, high), _with_exponent(low, high)])


def _multiples(terms: NodeTerms, node: Node, step: Fraction) -> Node:
    """Those of the node's numbers that the step divides, by long division.

    A state is the node's term, the remainder so far, and the number of places, or -1 before the point.
    """
    places = next(places for places in range(400) if (step * 10**places).denominator == 1)
    modulus = int(step * 10**places)
    spend(modulus // math.gcd(modulus, 10**_MAX_DIGITS))  # there are at least so many states
    representatives: dict[tuple[int, int], int] = {}

    @cache
    def canonical(remainder: int) -> int:
        """Remainders are alike if the same shortest digits complete them, so 1,000 has just four."""
        count = 0
        while (needed := -remainder * 10**count % modulus) >= 10**count:
            count += 1
        return representatives.setdefault((count, needed), remainder)

    def edges(state: tuple[Term, int, int]) -> Iterator[tuple[Ranges, tuple[Term, int, int]]]:
        term, remainder, seen = state
        for char in "-.0123456789":
            if (rest := terms.derive(term, ord(char))) is DEAD:
                continue
            ranges = ((ord(char), ord(char)),)
            if not char.isdigit():
                yield ranges, (rest, remainder, 0 if char == "." else -1)
            elif seen < places:
                yield ranges, (rest, canonical((remainder * 10 + int(char)) % modulus), seen + (seen >= 0))
            elif char == "0":
                yield ranges, (rest, remainder, seen)

    def is_final(state: tuple[Term, int, int]) -> bool:
        term, remainder, seen = state
        return term.is_final and not remainder * 10 ** (places - max(seen, 0)) % modulus

    return finite.explore((terms.of(node), canonical(0), -1), edges, is_final)
