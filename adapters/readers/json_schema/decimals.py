"""Regexes for the decimal numbers within a range."""

import math
from decimal import Decimal
from fractions import Fraction

from vocabridge.tree.limits import limited_work, spend
from vocabridge.tree.nodes import EMPTY, NOTHING, Chars, Node, alt, optional, repeat, seq
from vocabridge.vocab.cache import Cache

MAX_PLACES = 24  # a float's repr has up to 20 digits after the point

_DIGITS = {(low, high): Chars(((ord("0") + low, ord("0") + high),)) for high in range(10) for low in range(high + 1)}
DIGIT = _DIGITS[0, 9]
EXPONENT_MARK = Chars(((ord("E"), ord("E")), (ord("e"), ord("e"))))

_ANY_PLACES = seq(".", repeat(DIGIT, 1, MAX_PLACES))

_RANGES = Cache()
_known_ranges: dict[tuple[str, str, int, int], Node] = _RANGES.table()
_RANGE_BYTES = 1000
_STEPS_FOR_A_DIGIT = 12


def integers(low: int, high: int) -> Node:
    """From `low` to `high`, neither of them negative."""
    return _plain(low, high, 0)


def with_point(low: Fraction, high: Fraction) -> Node:
    """From `low` to `high`, neither of them negative, written with a point and no exponent."""
    return _plain(math.ceil(low * 10**MAX_PLACES), math.floor(high * 10**MAX_PLACES), MAX_PLACES)


def with_exponent(low: Fraction, high: Fraction) -> Node:
    """From `low` to `high`, both of them positive, written with one digit before any point, as in `2.5e-07`."""
    if high < low:
        return NOTHING
    (lowest, first), (highest, last) = _scientific(low), _scientific(high)
    one, almost_ten = Fraction(1), 10 - Fraction(1, 10**MAX_PLACES)
    spans = [(lowest, almost_ten, first, first), (one, almost_ten, first + 1, last - 1), (one, highest, last, last)]
    ways = []
    for least, most, *exponents in [(lowest, highest, first, last)] if first == last else spans:
        digits = alt([integers(math.ceil(least), math.floor(most)), with_point(least, most)])
        ways.append(seq(digits, EXPONENT_MARK, _exponents(*exponents)))
    return alt(ways)


def _scientific(number: Fraction) -> tuple[Fraction, int]:
    exponent = Decimal(number.numerator).adjusted() - Decimal(number.denominator).adjusted()
    if number < Fraction(10) ** exponent:
        exponent -= 1
    return number / Fraction(10) ** exponent, exponent


def _exponents(first: int, last: int) -> Node:
    zero = optional(_DIGITS[0, 0])
    negative = seq("-", zero, integers(max(-last, 0), -first))
    return alt([negative, seq(optional(seq("+")), zero, integers(max(first, 0), last))])


def _plain(low: int, high: int, places: int) -> Node:
    """The bounds count in units of the last place."""
    if high < low:
        return NOTHING
    lowest, highest = str(low).zfill(places + 1), str(high).zfill(places + 1)
    # The same steps are charged whether or not an earlier grammar has left the parts in the cache.
    for bound in lowest, highest:
        significant = min(len(bound.rstrip("0")), len(bound.rstrip("9")))
        spend(_STEPS_FOR_A_DIGIT * (1 + significant))
    with limited_work():
        return _of_any_length(lowest, highest, places)


def _of_any_length(lowest: str, highest: str, places: int) -> Node:
    fewest, most = len(lowest) - places, len(highest) - places  # digits before the point
    if fewest == most:
        return _between(lowest, highest, most, places)
    shortest = _between(lowest, "9" * len(lowest), fewest, places)
    middle = seq(_DIGITS[1, 9], repeat(DIGIT, fewest, most - 2), _ANY_PLACES if places else EMPTY)
    return alt([shortest, middle, _between("1".ljust(len(highest), "0"), highest, most, places)])


def _between(low: str, high: str, before_point: int, places: int) -> Node:
    """Ranges have many parts in common, such as the digits of the largest float. A shared node is converted once."""
    if (found := _known_ranges.get(key := (low, high, before_point, places))) is None:
        found = _known_ranges[key] = _digit_by_digit(*key)
        _RANGES.charge(_RANGE_BYTES + 2 * len(low))
    return found


def _digit_by_digit(low: str, high: str, before_point: int, places: int) -> Node:
    """The digits from `low` to `high`, which are equally long. `before_point` is negative once that is written.

    From "15" to "42", that is 1[5-9] | [2-3][0-9] | 4[0-2]. Zeros at the end of the places may be left out.
    """
    if not low:
        return EMPTY
    is_zero = not low.strip("0")
    if is_zero and (not high.strip("9") or not high.strip("0")):
        digit = _DIGITS[0, int(high[0])]
        if before_point < 0:
            return repeat(digit, 0, len(low))
        return seq(repeat(digit, before_point, before_point), seq(".", repeat(digit, 1, places)) if places else EMPTY)
    first, last = int(low[0]), int(high[0])
    zeros, nines = "0" * (len(low) - 1), "9" * (len(low) - 1)
    spans = [(first, first, low[1:], nines), (first + 1, last - 1, zeros, nines), (last, last, zeros, high[1:])]
    options = [  # a generator would add a frame to the stack for each digit
        seq(_DIGITS[least, most], _between(lower, upper, before_point - 1, places))
        for least, most, lower, upper in ([(first, last, low[1:], high[1:])] if first == last else spans)
        if least <= most
    ]
    ways = alt(options)
    if before_point == 0:
        return seq(".", ways)
    return optional(ways) if is_zero and before_point < 0 else ways
