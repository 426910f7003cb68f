"""Dates, times and durations as Pydantic reads them, within their bounds."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from typing import Any

from vocabridge.readers.json_schema import decimals
from vocabridge.readers.json_schema.formats import CLOCK, DATE
from vocabridge.readers.python_types.texts import whole
from vocabridge.tree.regex_writer import write_regex

Json = dict[str, Any]

_SECONDS = r":[0-5][0-9](\.[0-9]{1,9})?"
_ANY_ZONE = "([Zz]|[+-](0[0-9]|1[0-4]):?[0-5][0-9])"
_WIDEST_OFFSET = timedelta(hours=15)
_TICK, _SECOND, _HOUR, _DAY = timedelta(microseconds=1), timedelta(seconds=1), timedelta(hours=1), timedelta(days=1)
_UNITS = (("D", 86400), ("H", 3600), ("M", 60), ("S", 1))
_LONGEST = timedelta(days=999_999)
_COUNT = "[0-9]{1,6}"
_ISO_DURATION = (
    rf"-?P(?=.)({_COUNT}Y)?({_COUNT}M)?({_COUNT}W)?({_COUNT}D)?"
    rf"(T(?=.)({_COUNT}H)?({_COUNT}M)?([0-9]{{1,9}}(\.[0-9]{{1,6}})?S)?)?"
)


def dates(schema: Mapping[str, Any]) -> Json:
    low, high = _span(schema, _DAY)
    if schema.get("now_op") == "past":
        high = min(high or date.max, date.today() - _DAY)
    elif schema.get("now_op") == "future":
        low = max(low or date.min, date.today() + _DAY)
    if not (low or high):
        return {"type": "string", "format": "date"}
    return whole(_between(low and low.isoformat(), high and high.isoformat()) + DATE)


def times(schema: Mapping[str, Any]) -> Json:
    day = date(2000, 1, 1)
    on_a_day = {name: datetime.combine(day, value) for name, value in schema.items() if isinstance(value, time)}
    low, high = _span(on_a_day, _TICK)
    if not on_a_day:
        return whole(f"{CLOCK}({_SECONDS})?{_zones(schema)}")
    offset = (low or high).utcoffset()
    zones = _zones(schema) if offset is None else _zone(offset)
    return whole(_between(*_to_seconds(low, high, "%H:%M:%S")) + CLOCK + _SECONDS + zones)


def datetimes(schema: Mapping[str, Any], is_strict: bool) -> Json:
    """Pydantic compares two moments by their clocks, unless both have a zone."""
    hour = datetime.now().astimezone().replace(minute=0, second=0, microsecond=0)
    from_now = {"past": {"lt": hour}, "future": {"gt": hour + 2 * _HOUR}}.get(schema.get("now_op", ""), {})
    found = [_datetimes_within(schema, *span) for each in (schema, from_now) if any(span := _span(each, _TICK))]
    if found:
        return {"allOf": found}
    clock = f"[Tt ]{CLOCK}({_SECONDS})?{_zones(schema)}"
    may_be_a_date = not is_strict and schema.get("tz_constraint", "naive") == "naive"
    return whole(f"{DATE}({clock})?" if may_be_a_date else DATE + clock)


def durations(schema: Mapping[str, Any], is_strict: bool) -> Json:
    low, high = _span(schema, _TICK)
    least = math.ceil((-_LONGEST if low is None else low) / _SECOND)
    most = math.floor((_LONGEST if high is None else high) / _SECOND)
    if low is None and high is None:
        text = whole(_ISO_DURATION, f"-?[0-9]{{1,4}}:[0-5][0-9]{_SECONDS}")
    else:
        signed = [("", max(least, 0), most), ("-", max(-most, 1), -least)]
        amounts = [
            f"{sign}PT?{_amounts(_UNITS[first:], *span)}"
            for sign, *span in signed
            for first in range(len(_UNITS))
            if span[0] <= span[1]
        ]
        text = {"allOf": [whole(rf"(?!.*P[0-9D]*M){_ISO_DURATION}"), whole(*amounts)]}  # that M would be months
    return text if is_strict else {"anyOf": [text, {"type": "number", "minimum": least, "maximum": most}]}


def _span(schema: Mapping[str, Any], step: timedelta) -> tuple[Any, Any]:
    """The first and last values allowed, or None."""
    lows = [schema[name] + gap for name, gap in (("ge", timedelta()), ("gt", step)) if name in schema]
    highs = [schema[name] - gap for name, gap in (("le", timedelta()), ("lt", step)) if name in schema]
    return max(lows, default=None), min(highs, default=None)


def _datetimes_within(schema: Mapping[str, Any], low: Any, high: Any) -> Json:
    def form(low: Any, high: Any, zones: str) -> str:
        return _between(*_to_seconds(low, high, "%Y-%m-%dT%H:%M:%S")) + f"{DATE}[Tt ]{CLOCK}{_SECONDS}{zones}"

    def seen_from(offset: timedelta, margin: timedelta = timedelta()) -> tuple[Any, Any]:
        zone = timezone(offset)
        return low and (low + margin).astimezone(zone), high and (high - margin).astimezone(zone)

    wanted, own_offset = schema.get("tz_constraint"), (low or high).utcoffset()
    if own_offset is None or wanted == "naive":
        return whole(form(low, high, _zones(schema)))
    offsets = [timedelta(seconds=wanted)] if isinstance(wanted, int) else dict.fromkeys([own_offset, timedelta()])
    forms = [form(low, high, "")] if wanted is None else []
    with suppress(OverflowError):  # a bound at the end of the calendar has no room around it
        forms += [form(*seen_from(offset), _zone(offset)) for offset in offsets]
        if not isinstance(wanted, int):
            forms.append(form(*seen_from(timedelta(), _WIDEST_OFFSET), _ANY_ZONE))
    return whole(*forms)


def _zones(schema: Mapping[str, Any]) -> str:
    wanted = schema.get("tz_constraint")
    if isinstance(wanted, int):
        return _zone(timedelta(seconds=wanted))
    return {None: f"{_ANY_ZONE}?", "aware": _ANY_ZONE, "naive": ""}[wanted]


def _zone(offset: timedelta) -> str:
    hours, minutes = divmod(abs(offset) // timedelta(minutes=1), 60)
    return rf"\{'-' if offset < timedelta() else '+'}{hours:02}:?{minutes:02}" if offset else r"([Zz]|\+00:?00)"


def _to_seconds(low: Any, high: Any, layout: str) -> tuple[str | None, str | None]:
    """The bounds as text, rounded inwards to whole seconds."""
    if low and low.microsecond:
        low += _SECOND
    first, last = (bound and bound.strftime(layout.replace("%Y", f"{bound.year:04}")) for bound in (low, high))
    return first, last and f"{last}.{high.microsecond:06}"


def _between(low: str | None, high: str | None) -> str:
    """A lookahead that refuses a text where it first differs from a bound, if that digit is on the wrong side."""
    wrong = [f"{low[:at]}[0-{int(char) - 1}]" for at, char in enumerate(low or "") if low and char in "123456789"]
    wrong += [f"{high[:at]}[{int(char) + 1}-9]" for at, char in enumerate(high or "") if high and char in "012345678"]
    return f"(?!{'|'.join(wrong)})".replace(".", r"\.").replace("T", "[Tt ]") if wrong else ""


def _amounts(units: Sequence[tuple[str, int]], low: int, high: int) -> str:
    """From `low` to `high` seconds, in these units. From 90 to 150, that is `1M[3-5][0-9]S` or `2M` and up to `30S`."""
    if not units:
        return ""
    letter, size = units[0]
    (first, above), (last, below) = divmod(low, size), divmod(high, size)
    spans = [(first, first, above, size - 1), (first + 1, last - 1, 0, size - 1), (last, last, 0, below)]
    ways = [
        f"({write_regex(decimals.integers(least, most))}{letter}){'' if least else '?'}T?{_amounts(units[1:], *rest)}"
        for least, most, *rest in ([(first, last, above, below)] if first == last else spans)
        if least <= most
    ]
    return f"({'|'.join(ways)})"
