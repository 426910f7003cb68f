"""Every text that a type's grammar allows gives a value, and a value's usual JSON is allowed."""

import collections
import dataclasses
import enum
import ipaddress
import pathlib
import pickle
import random
import re
import typing
import uuid
import zoneinfo
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, Literal, NamedTuple, NotRequired

import pydantic as p
import pytest
from typing_extensions import TypedDict
from walks import BYTES, random_text, taker

import vocabridge as vb


def limited(kind, **constraints):
    return Annotated[kind, p.Field(**constraints)]


def configured(kind, **config):
    return p.TypeAdapter(kind, config=p.ConfigDict(**config))


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Cat(p.BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = 9


class Dog(p.BaseModel):
    kind: Literal["dog"] = "dog"
    tricks: set[str] = set()


@dataclasses.dataclass(frozen=True)
class Point:
    x: float
    y: float = 0


class Film(TypedDict):
    title: str
    year: NotRequired[int]


class Shelf(typing.TypedDict, total=False):
    films: list[Film]


class Pair(NamedTuple):
    left: int
    right: str = ""


class Tree(p.BaseModel):
    label: str = p.Field(alias="Label")
    children: list["Tree"] = []


def search(query: str, /, limit: int = p.Field(5, gt=0), *, since: date | None = None):
    raise AssertionError("a grammar never calls its function")


WALKS = 40
NOON = datetime(2024, 5, 17, 12, 30)
TOKYO = timezone(timedelta(hours=9))
NOON_IN_TOKYO = NOON.replace(tzinfo=TOKYO)

# A type, then JSON that a model might well write for it.
CASES = [
    (int, "-12"),
    (float, "2.5e-07"),
    (bool, "true"),
    (type(None), "null"),
    (Any, '{"a": [1]}'),
    (p.JsonValue, "[null]"),
    (Hashable, '"a"'),
    (limited(int, gt=3, le=99, multiple_of=3), "12"),
    (Annotated[int, p.AfterValidator(int), p.Field(gt=3, lt=9)], "4"),
    (limited(float, gt=0, lt=1), "0.25"),
    (limited(float, multiple_of=0.01), "19.99"),
    (limited(float, multiple_of=0.5), "100000000.5"),
    (p.StrictFloat, "1"),
    (p.NegativeInt, "-1"),
    (Decimal, "12.50", '"12.50"', '"-1e3"'),
    (limited(Decimal, max_digits=5, decimal_places=2), "123.45", '"0.5"', '"12.3400"', "0"),
    (limited(Decimal, max_digits=2, decimal_places=2), "0.12"),
    (limited(Decimal, max_digits=20), '"1234567890.1234567891"'),
    (limited(Decimal, decimal_places=2, gt=Decimal("0.01"), le=500), '"499.99"'),
    (limited(Decimal, multiple_of=Decimal("0.05")), "12.35"),
    (Fraction, '"-1/3"', "0.5"),
    (limited(Fraction, gt=0, lt=Fraction(2, 3)), '"1/3"', "0.5"),
    (complex, '"1.5-2j"', "3"),
    (limited(complex, strict=True), '"2j"'),
    (p.ByteSize, '"1.5 GiB"', "1024"),
    (str, '"Montr\\u00e9al"'),
    (limited(str, pattern=r"^\W$"), '"!"'),
    (limited(str, pattern=r"^\w+ \d\s$"), '"नमस्ते ३ "'),
    (limited(str, pattern=re.compile("^ab$", re.IGNORECASE)), '"aB"'),
    (p.constr(strip_whitespace=True, min_length=2, max_length=4), '"a b"'),
    (configured(str, str_min_length=1, str_strip_whitespace=True), '"a"'),
    (bytes, '"é"'),
    (limited(bytes, min_length=2, max_length=4), '"éé"', '"abcd"'),
    (configured(limited(bytes, min_length=2, max_length=7), val_json_bytes="base64"), '"YWI="'),
    (configured(bytes, val_json_bytes="hex"), '"0aFF"'),
    (p.Base64Bytes, '"/+8="'),
    (p.Base64Str, '"aGVsbG8="'),
    (p.Base64UrlStr, '"aGk_"'),
    (limited(p.SecretStr, min_length=3), '"abc"'),
    (p.SecretBytes, '"abc"'),
    (p.Secret[date], '"2024-02-29"'),
    (pathlib.Path, '"/tmp/a b"'),
    (re.Pattern, '"^[a-z]+(x|y)?$"'),
    (zoneinfo.ZoneInfo, '"Europe/Paris"'),
    (uuid.UUID, '"123e4567-e89b-12d3-a456-426614174000"'),
    (p.UUID4, '"123e4567-e89b-42d3-a456-426614174000"'),
    (date, '"2024-02-29"'),
    (limited(date, gt=date(1999, 12, 30), le=date(2000, 3, 1)), '"1999-12-31"', '"2000-03-01"'),
    (p.PastDate, '"2020-01-01"'),
    (p.FutureDate, '"2999-01-01"'),
    (time, '"07:30"', '"07:30:00.5Z"'),
    (limited(time, ge=time(9), lt=time(17)), '"09:00:00"', '"16:59:59.9"'),
    (limited(time, ge=time(9, tzinfo=TOKYO)), '"10:00:00+09:00"'),
    (datetime, '"2024-05-17T12:30:00"', '"2024-05-17 12:30"', '"2024-05-17"', '"2024-05-17T12:30:00.123+05:30"'),
    (limited(datetime, strict=True), '"2024-05-17T12:30"'),
    (p.NaiveDatetime, '"2024-05-17T12:30:00"'),
    (p.AwareDatetime, '"2024-05-17T12:30:00Z"'),
    (limited(datetime, gt=NOON, le=NOON + timedelta(hours=1)), '"2024-05-17T13:30:00+05:00"'),
    (
        limited(datetime, ge=NOON_IN_TOKYO, lt=NOON_IN_TOKYO + timedelta(days=3)),
        '"2024-05-17T03:30:00Z"',
    ),
    (p.PastDatetime, '"2020-01-01T00:00:00-08:00"'),
    (p.FutureDatetime, '"2999-01-01T00:00:00"'),
    (timedelta, '"PT1H30M"', '"P1Y2DT0.5S"', '"01:30:00"', "90"),
    (limited(timedelta, ge=timedelta(minutes=90), lt=timedelta(days=2)), '"PT1H30M"', '"PT100M"', '"P1DT2H"'),
    (limited(timedelta, gt=timedelta(0), strict=True), '"PT1S"'),
    (limited(timedelta, le=timedelta(0)), '"-PT5M"', '"PT0S"'),
    (p.HttpUrl, '"https://example.com/café?q=1#top"', '"http://127.0.0.1:8000"', '"http://[::1]/"'),
    (p.AnyUrl, '"mailto:a@b.c"', '"s3://bucket/key"', '"file:///etc/hosts"'),
    (p.FileUrl, '"file:///a"'),
    (p.PostgresDsn, '"postgresql+psycopg://user:pw@localhost:5432/db"'),
    (p.RedisDsn, '"redis://localhost"'),
    (p.MongoDsn, '"mongodb://db.example.org/x"'),
    (p.EmailStr, '"first.last+tag@mail-service.co.uk"'),
    (p.NameEmail, '"Ada Lovelace <ada@example.org>"'),
    (ipaddress.IPv4Address, '"10.0.0.1"'),
    (ipaddress.IPv6Address, '"2001:db8::1"'),
    (ipaddress.IPv4Network, '"10.0.0.0/8"'),
    (ipaddress.IPv6Network, '"2001:db8::/32"'),
    (ipaddress.IPv4Interface, '"10.0.0.1/8"'),
    (p.IPvAnyAddress, '"::1"'),
    (p.IPvAnyNetwork, '"192.168.0.0/24"'),
    (p.Json[int], '"12"'),
    (p.Json[list[Cat]], '"[{\\"lives\\": 3}]"'),
    (p.Json[Any], '"{\\"a\\": [1]}"'),
    (Colour, '"red"'),
    (Level, "2"),
    (Literal["a", 1, None], "1"),
    (int | list[str] | None, '["a"]'),
    (limited(list[int], min_length=1, max_length=3), "[1, 1]"),
    (tuple[int, str], '[1, "a"]'),
    (tuple[int, ...], "[]"),
    (Pair, '[1, "a"]'),
    (set, '[1, "a"]'),
    (set[str], '["a", "b"]'),
    (limited(set[int], min_length=3), "[3, 1, 2]"),
    (limited(frozenset[Colour], min_length=2), '["green", "red"]'),
    (set[Point], '[{"x": 1}, {"x": 2}]'),
    (collections.deque[int], "[1]"),
    (Sequence[int], "[1]"),
    (Iterable[int], "[1]"),
    (dict, '{"a": null}'),
    (dict[int, str], '{"-1": "a", "20": "b"}'),
    (dict[limited(int, ge=1, le=12), bool], '{"12": true}'),
    (dict[float, int], '{"1.5": 1}'),
    (dict[bool, int], '{"true": 1}'),
    (dict[Colour, int], '{"green": 1, "red": 2}'),
    (dict[Level, int], '{"2": 1}'),
    (dict[Literal["a", "b"], int], '{"b": 1}'),
    (dict[date, int], '{"2024-01-01": 1}'),
    (dict[Decimal, int], '{"1.50": 1}'),
    (dict[limited(str, pattern="^[a-z]$"), int], '{"a": 1}'),
    (limited(dict[str, int], min_length=3, max_length=4), '{"a": 1, "ab": 2, "": 3}'),
    (limited(dict[limited(int, ge=0, le=2), bool], min_length=3), '{"2": true, "0": true, "1": true}'),
    (limited(dict[Colour, int], min_length=2), '{"green": 1, "red": 2}'),
    (Mapping[int, int], '{"1": 1}'),
    (collections.OrderedDict[int, int], '{"1": 1}'),
    (collections.Counter[str], '{"a": 1}'),
    (collections.defaultdict[int, list[int]], '{"1": []}'),
    (Point, '{"y": 1, "x": 2}'),
    (Film, '{"year": 1999, "title": "a"}'),
    (list[Shelf] | None, '[{}, {"films": [{"title": "a"}]}]'),
    (Tree, '{"Label": "a", "children": [{"Label": "b"}]}'),
    (p.RootModel[list[int]], "[1]"),
    (Cat | Dog, '{"tricks": ["sit"]}'),
    (limited(Cat | Dog, discriminator="kind"), '{"kind": "dog"}', '{"lives": 1, "kind": "cat"}'),
    (search, '{"query": "a", "since": "2024-01-01"}'),
]


@pytest.mark.parametrize("case", CASES, ids=[f"{number}-{case[1]}" for number, case in enumerate(CASES)])
def test_a_complete_text_gives_a_value(case):
    annotation, *usual = case
    grammar = vb.Grammar.json_schema(annotation)
    assert [text for text in usual if not taker(grammar)(text)] == []
    constraint, pick = vb.Constraint(grammar, BYTES), random.Random(0)
    for text in [*usual, *(random_text(constraint.matcher(), pick) for _ in range(WALKS))]:
        grammar.parse(text)


@pytest.mark.parametrize("escape", [r"\w", r"\W", r"\d", r"\S", r"\p{L}", r"\P{Ll}", r"[^\p{Nd}]"])
def test_a_class_of_characters_follows_pydantics_release_of_unicode(escape):
    adapter = p.TypeAdapter(limited(str, pattern=f"^{escape}$"))
    takes = taker(vb.Grammar.json_schema(adapter))
    # Some that are old, one that changed its category in Unicode 17, and a letter, a mark and a digit new in it.
    for char in "aÉ猫٣²_ \u0301\u0295\U000323b0\u1acf\U00011de0":
        assert takes(f'"{char}"') == adapter.validator.isinstance_python(char), char


@pytest.mark.parametrize("pattern", ["[a-z]", "i", "[^I]", "\u0131", r"\p{Lu}", "[^ß-ÿ]"])
def test_case_is_ignored_as_pydantic_ignores_it(pattern):
    adapter = p.TypeAdapter(limited(str, pattern=f"(?i)^{pattern}$"))
    takes = taker(vb.Grammar.json_schema(adapter))
    for char in "aiI\u0131\u0130\u017f\u212aßẞÉ7":
        assert takes(f'"{char}"') == adapter.validator.isinstance_python(char), char


def test_the_ascii_flag_still_limits_which_cases_are_ignored():
    takes = taker(vb.Grammar.json_schema({"type": "string", "pattern": "(?u)^(?ai:k)$"}))
    assert takes('"K"')
    assert not takes('"\u212a"')  # the Kelvin sign


def test_many_patterns_may_use_one_class():
    fields = {f"name{n}": (limited(str, pattern=rf"^\p{{L}}+{n}$"), "") for n in range(60)}
    takes = taker(vb.Grammar.json_schema(p.create_model("Names", **fields)))
    assert takes('{"name59": "é59"}')
    assert not takes('{"name59": "-59"}')


@pytest.mark.parametrize(
    ("annotation", "text", "expected"),
    [
        (list[Point], '[{"x": 1}]', [Point(1)]),
        (p.TypeAdapter(dict[Colour, set[int]]), '{"red": [1]}', {Colour.RED: {1}}),
        (Cat | Dog, '{"kind": "dog"}', Dog()),
        (search, '{"query": "a", "since": "2024-01-02"}', {"query": "a", "limit": 5, "since": date(2024, 1, 2)}),
    ],
)
def test_the_result_has_the_type(annotation, text, expected):
    matcher = vb.Constraint(vb.Grammar.json_schema(annotation), BYTES).matcher()
    for byte in text.encode():
        matcher.accept_token(byte)
    assert matcher.result() == expected


@pytest.mark.parametrize("annotation", [list[int], dict[date, Decimal], uuid.UUID | None])
def test_a_grammar_for_a_type_is_plain_data(annotation):
    grammar = vb.Grammar.json_schema(annotation)
    assert pickle.loads(pickle.dumps(grammar)) == grammar == vb.Grammar.json_schema(annotation)


class Nested(p.BaseModel):
    first: int = p.Field(validation_alias=p.AliasPath("numbers", 0))


@pytest.mark.parametrize(
    ("annotation", "cause"),
    [
        (random.Random, "Random"),
        (Callable[[], int], "Callable"),
        (dict[tuple[int, int], int], "dict keys"),
        (dict[Literal[1, 2], int], "dict keys"),
        (Nested, "validate_by_name"),
        (None, "not a NoneType"),
    ],
)
def test_what_pydantic_cannot_read_is_refused(annotation, cause):
    with pytest.raises(vb.GrammarError, match=cause):
        vb.Grammar.json_schema(annotation)
