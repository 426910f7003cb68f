"""JSON numbers within bounds."""

import math
import sys
from collections.abc import Iterator
from fractions import Fraction

from vocabridge.readers.json_schema.branches import Branch
from vocabridge.readers.json_schema.schema import type_of
from vocabridge.readers.regex import read_regex
from vocabridge.tree import finite
from vocabridge.tree.finite import Automaton, Edge
from vocabridge.tree.nodes import Node, alt, lexeme

KEYWORDS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf", "$except")

_INTEGER = "-?(0|[1-9][0-9]*)"
_DECIMAL = _INTEGER + r"\.[0-9]+"
_NOT_WHOLE = r"-?(0|[1-9][0-9]{0,8})\.[0-9]{0,5}[1-9]"  # with more digits, a parser could round it to an integer
_NUMBER = _INTEGER + r"(\.[0-9]+)?([eE][+-]?[0-9]+)?"
_MARGIN = Fraction(1, 10**20)  # from an exclusive bound; the float next to zero has hundreds of digits


def fits(branch: Branch, number: float) -> bool:
    value = Fraction(repr(number))
    return (
        all(value >= bound for bound in branch.all("minimum"))
        and all(value > bound for bound in branch.all("exclusiveMinimum"))
        and all(value <= bound for bound in branch.all("maximum"))
        and all(value < bound for bound in branch.all("exclusiveMaximum"))
        and not any(value % step for step in branch.all("multipleOf"))
    )


def numbers(branch: Branch) -> Node:
    types = branch.types()
    forms = [_INTEGER] * ("integer" in types) + [_DECIMAL if "integer" in types else _NOT_WHOLE] * ("fraction" in types)
    excluded = [value for value in branch.excluded() if type_of(value) in ("integer", "fraction")]
    if not excluded and not any(map(branch.all, KEYWORDS[:-1])):
        return lexeme(read_regex(_NUMBER if _DECIMAL in forms else forms[0]))
    schema, keyword = branch.source("multipleOf", *KEYWORDS)
    with schema.blame(keyword):
        return alt(_bounded(branch, form, [Fraction(repr(value)) for value in excluded]).to_rules() for form in forms)


def _bounded(branch: Branch, form: str, excluded: list[Fraction]) -> Automaton:
    """Without exponents, which no automaton can compare."""
    lowest = _lowest_integer if form == _INTEGER else _lowest_decimal
    wanted = [finite.from_expr(read_regex(form)), *map(_multiples, branch.all("multipleOf"))]
    for sign, inclusive, exclusive in (1, "minimum", "exclusiveMinimum"), (-1, "maximum", "exclusiveMaximum"):
        bounds = [
            lowest(sign * bound, keyword == exclusive)
            for keyword in (inclusive, exclusive)
            for bound in branch.all(keyword)
        ]
        if bounds:
            wanted.append(_at_least(max(bounds), sign))
    unwanted = [
        finite.combine([_at_least(_MARGIN - lowest(-v, True), 1), _at_least(_MARGIN - lowest(v, True), -1)])
        for v in excluded
    ]
    return finite.combine(wanted, unwanted)


def _lowest_integer(bound: Fraction, exclusive: bool) -> Fraction:
    # Past 2 ** 53, a bound that was written as a float is not the decimal number that it prints as.
    exact = max(bound, Fraction(float(bound))) if Fraction(repr(float(bound))) == bound else bound
    return Fraction(math.floor(exact) + 1 if exclusive else math.ceil(exact))


def _lowest_decimal(bound: Fraction, exclusive: bool) -> Fraction:
    """The lowest decimal that is still within the bound after a parser has rounded it to a float."""
    nearest = float(bound)
    if exclusive or Fraction(repr(nearest)) < bound or (bound.denominator == 1 and nearest < bound):
        above = min(math.nextafter(nearest, math.inf), sys.float_info.max)
        return max(Fraction(repr(above)), bound + _MARGIN)
    return bound


def _places(number: Fraction) -> int:
    return next(places for places in range(400) if (number * 10**places).denominator == 1)


def _at_least(bound: Fraction, sign: int) -> Automaton:
    """Decimals whose value times `sign` is at least the bound. Their syntax is checked elsewhere."""
    places = _places(bound)
    digits = str(int(abs(bound) * 10**places)).zfill(places + 1)
    point = len(digits) - places

    # Whether there was a minus and a point, the number of digits, and how they compare with the bound's so far.
    State = tuple[bool, bool, int, int]

    def step(state: State) -> Iterator[Edge[State]]:
        minus, in_fraction, count, order = state
        if not count and not minus:
            yield ord("-"), ord("-"), (True, False, 0, 0)
        if not in_fraction:
            yield ord("."), ord("."), (minus, True, point, _compare(count, point) or order)
        if in_fraction and order:
            yield ord("0"), ord("9"), state
            return
        theirs = int(digits[count : count + 1] or 0)
        count = min(count + 1, len(digits) if in_fraction else point + 1)
        for low, high, result in (0, theirs - 1, -1), (theirs, theirs, 0), (theirs + 1, 9, 1):
            if low <= high:
                yield ord("0") + low, ord("0") + high, (minus, in_fraction, count, order or result)

    def is_final(state: State) -> bool:
        minus, in_fraction, count, order = state
        order = (0 if in_fraction else _compare(count, point)) or order or -bool(digits[count:].strip("0"))
        if minus == (sign < 0):
            return bound <= 0 or order >= 0
        return bound <= 0 and order <= 0

    return finite.explore((False, False, 0, 0), step, is_final)


def _compare(left: int, right: int) -> int:
    return (left > right) - (left < right)


def _multiples(divisor: Fraction) -> Automaton:
    """A state is the remainder so far, and the number of decimal places, or -1 before the point."""
    places = _places(divisor)
    modulus = int(divisor * 10**places)

    def step(state: tuple[int, int]) -> Iterator[Edge[tuple[int, int]]]:
        remainder, seen = state
        if seen == places:
            yield ord("0"), ord("0"), state
            return
        if seen < 0:
            yield ord("-"), ord("-"), state
            yield ord("."), ord("."), (remainder, 0)
        for digit in range(10):
            yield ord("0") + digit, ord("0") + digit, ((remainder * 10 + digit) % modulus, seen + (seen >= 0))

    return finite.explore((0, -1), step, lambda state: not state[0] * 10 ** (places - max(state[1], 0)) % modulus)
