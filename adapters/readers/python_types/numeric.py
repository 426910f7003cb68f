"""Numbers that JSON has no type for, and the limits of floating point."""

import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

from vocabridge.readers.python_types.texts import whole

Json = dict[str, Any]

_KEYWORDS = {"gt": "exclusiveMinimum", "ge": "minimum", "lt": "exclusiveMaximum", "le": "maximum"}
_FLOAT_DIGITS = 15  # that survive being read as a float, as a JSON number is before it becomes a Decimal
_DECIMAL_DIGITS = 28  # in Python's arithmetic
_LARGEST_MULTIPLE = 4_000_000  # beyond, rounding can exceed the tolerance that Pydantic allows
_REAL = r"[0-9]{1,20}(\.[0-9]{1,20})?([eE][+-]?[0-9]{1,2})?"


def bounds(schema: Mapping[str, Any]) -> Json:
    """Pydantic's bounds as keywords. One that no float equals moves inwards."""
    found: Json = {}
    for name, keyword in _KEYWORDS.items():
        if isinstance(bound := schema.get(name), int | float | Decimal | Fraction) and math.isfinite(bound):
            found[keyword] = nearest = int(bound) if bound == int(bound) else float(bound)
            if not isinstance(bound, float) and Fraction(repr(nearest)) != bound:
                found[keyword] = math.nextafter(nearest, math.inf if name[0] == "g" else -math.inf)
    return found


def floats(printed: Json) -> Json:
    if (step := printed.get("multipleOf")) is None:
        return printed
    is_exact = Fraction(repr(step)) == step
    largest = 10**_FLOAT_DIGITS // Fraction(step).denominator if is_exact else _LARGEST_MULTIPLE
    return printed | {"allOf": [{"minimum": -largest, "maximum": largest}]}


def decimals(schema: Mapping[str, Any]) -> Json:
    """A number, or the same in a string."""
    number: Json = {"type": "number", **bounds(schema)}
    digits, places = schema.get("max_digits"), schema.get("decimal_places")
    if (step := schema.get("multiple_of")) is not None:
        number["multipleOf"] = float(step)
    if digits is None and places is None and step is None:
        return {"anyOf": [number, {"type": "string", "jsonOf": number}]}

    def within(precision: int) -> Json:
        if step is not None:  # Pydantic divides by it
            precision = min(precision, _DECIMAL_DIGITS - 1 + min(Decimal(str(step)).adjusted(), 0))
        return number | {"numberPattern": _digits(digits, places, precision)}

    unquoted = within(_FLOAT_DIGITS)
    if digits is not None and digits == places:
        unquoted["not"] = {"const": 0}  # as a float, `0.00` becomes a `0`, for which there is no room
    return {"anyOf": [unquoted, {"type": "string", "jsonOf": within(_DECIMAL_DIGITS)}]}


def _digits(digits: int | None, places: int | None, precision: int) -> str:
    """Neither the zero in `0.5` nor those that end `0.500` count. A lone `0` does."""
    total = precision if digits is None else min(digits, precision)
    before = total if digits is None or places is None else min(digits - places, total)
    forms = ["0"] * (before > 0)
    for count in range(before + 1):
        after = total - count if places is None else min(places, total - count)
        start = f"[1-9][0-9]{{{count - 1}}}" if count else "0"
        forms.append(rf"{start}(\.[0-9]{{0,{after}}}0*){'?' if count else ''}")
    return f"^-?({'|'.join(forms)})$"


def fractions(schema: Mapping[str, Any], is_strict: bool) -> Json:
    number = {"type": "number", **bounds(schema)}
    ways = [{"type": "string", "jsonOf": number}, *[number] * (not is_strict)]
    low = max((schema[name] for name in ("gt", "ge") if name in schema), default=None)
    high = min((schema[name] for name in ("lt", "le") if name in schema), default=None)
    if high is None and (low is None or low <= 0):
        ways.append(whole(f"{'-?' if low is None else ''}[1-9][0-9]{{0,19}}/[1-9][0-9]{{0,19}}"))
    elif ratios := _small_ratios(low, high):
        ways.append({"enum": ratios})
    return {"anyOf": ways}


def _small_ratios(low: Any, high: Any) -> list[str]:
    """No regex can compare two numbers, so under a bound these are listed."""
    pairs = ((top, bottom) for bottom in range(2, 21) for top in range(-20, 41))
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    return [f"{top}/{bottom}" for top, bottom in pairs if low < Fraction(top, bottom) < high]


def complex_numbers(is_strict: bool) -> Json:
    text = whole(f"-?{_REAL}(j|[+-]{_REAL}j)?")
    return text if is_strict else {"anyOf": [text, {"type": "number", "minimum": -(2**53), "maximum": 2**53}]}


def byte_sizes(units: Iterable[str]) -> Json:
    text = whole(rf"[0-9]{{1,18}}(\.[0-9]{{1,9}})?( ?(?ai:{'|'.join(units)}))?")
    return {"anyOf": [text, {"type": "integer", "minimum": 0}]}
