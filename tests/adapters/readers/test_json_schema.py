import datetime
import decimal
import enum
import ipaddress
import json
import uuid
from typing import Annotated, Literal

import pydantic
import pytest
from walks import BACKENDS

import vocabridge as vb
from vocabridge.conformance.backend import EOS, VOCAB


def taker(schema, backend=None, **options):
    matcher = vb.Constraint(vb.Grammar.json_schema(schema, **options), VOCAB, backend).matcher()
    return lambda text: matcher.validate([*text.encode(), EOS]) > len(text.encode())


def typed(name, **keywords):
    return {"type": name, **keywords}


INT, STR = typed("integer"), typed("string")
DRAFT4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
AWKWARD = ["a.b", "C++", "it's", 'say "hi"', "\\", "\n\0\x7f", "😀", '"; start ::= "']


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        (True, [None, 1.5e300, "é", [[]], {"a": {}}], []),
        ({"enum": [*AWKWARD, 1, None, [1, {"a": 2}]]}, [*AWKWARD, 1, None, [1, {"a": 2}]], ["aXb", "C", True, [1]]),
        (typed("string", enum=["a", "bb", 1], minLength=2), ["bb"], ["a", 1]),
        ({"const": True}, [True], [1]),
        (
            typed("object", properties=dict.fromkeys(AWKWARD, INT)),
            [dict.fromkeys(AWKWARD, 1)],
            [{k: ""} for k in AWKWARD],
        ),
        (
            typed("object", properties={"ab": INT, "c": INT}, required=["c", "d"], additionalProperties=STR),
            [{"c": 1, "d": ""}, {"ab": 1, "c": 2, "d": "", "a": "", "abc": "", "é": "", "": ""}],
            [{}, {"c": 1}, {"c": 1, "d": 1}, {"c": 1, "d": "", "ab": ""}],
        ),
        (typed("object", properties={"k" * 300: INT}), [{"k" * 299: ""}], [{"k" * 300: ""}]),
        (
            typed("object", patternProperties={"^a": INT, "b$": {"minimum": 5}}, additionalProperties=False),
            [{"a": 1, "b": "x", "ab": 5}],
            [{"ab": 1}, {"ab": "x"}, {"c": 5}],
        ),
        (
            typed("object", propertyNames={"maxLength": 2}, maxProperties=1, minProperties=1),
            [{"ab": 1}],
            [{}, {"abc": 1}],
        ),
        (typed("object", dependentRequired={"a": ["b"]}), [{}, {"b": 1}, {"a": 1, "b": 1}], [{"a": 1}]),
        (typed("array", minItems=1), [[1], [1, 2]], [[]]),
        (typed("array", minItems=2, maxItems=2), [[1, 2]], [[1], [1, 2, 3]]),
        (typed("array", items=INT, minItems=3, maxItems=100), [[0] * 3, [0] * 100], [[0] * 2, [0] * 101]),
        (typed("array", prefixItems=[INT, STR], items=False), [[], [1], [1, ""]], [[""], [1, "", 1]]),
        (DRAFT4 | typed("array", items=[INT], additionalItems=STR), [[1, "", ""]], [[1, 1]]),
        (typed("array", items={"enum": [1, 2, 3]}, uniqueItems=True), [[], [3, 1, 2]], [[1, 2, 1]]),
        (typed("string", minLength=9, maxLength=5000), ["é" * 9, "\n" * 5000], ["é" * 8, "a" * 5001]),
        (typed("string", pattern="b+c"), ["abcd", '"bc\n'], ["ac"]),
        (typed("string", pattern="^a|b$"), ["ax", "xb"], ["xa", "bx"]),
        (typed("string", pattern=r"^\w+$", maxLength=3), ["a_1"], ["abcd", "é", ""]),
        (typed("string", pattern="^[a-z]+(-[a-z]+)*$", minLength=3, maxLength=5), ["a-b", "abcde"], ["ab", "a-b-cd"]),
        (typed("string", pattern=r"^(?!no)(?=.*\d)\p{L}+\d$"), ["né1"], ["no1", "a"]),
        (typed("string", pattern="(^|,)a($|,)"), ["a", "b,a,c"], ["ba", "ab"]),
        (typed("string", format="date"), ["2024-02-29", "2000-02-29"], ["2023-02-29", "1900-02-29", "0000-01-01"]),
        (typed("string", format="uri", maxLength=2083), ["https://a.org/b?c=%20#d"], ["a b", "a:" + "b" * 2082]),
        (typed("string", format="email", maxLength=254), ["alexandria.featherstone@mail.example.org"], ["a@b@c"]),
        ({"oneOf": [{"const": number} for number in range(300)]}, [299], [300]),
        (typed("string", format="made-up"), ["anything"], [1]),
        (typed("integer", minimum=-12, exclusiveMaximum=305), [-12, 0, 99, 304], [-13, 305, 1000, 1.5]),
        (typed("number", minimum=0), [0, 0.5, 10], [-0.5, -1]),
        (typed("number", exclusiveMinimum=0.25, maximum=1.5), [0.2501, 1, 1.5], [0.25, 0.2, 1.51, 2, 15]),
        (DRAFT4 | typed("integer", minimum=1, exclusiveMinimum=True), [2], [1]),
        (typed("number", multipleOf=0.25), [0, -1.75, 3], [0.1, 1.251]),
        ({"oneOf": [INT, typed("number", minimum=2)]}, [1, 2.5], [2, 1.5]),
        (
            typed("object", oneOf=[{"required": ["a"]}, {"required": ["b"]}]),
            [{"a": 1}, {"b": 1}],
            [{}, {"a": 1, "b": 1}],
        ),
        ({"allOf": [typed("object", properties={"a": INT}), {"required": ["a"]}]}, [{"a": 1}], [{}, {"a": ""}]),
        ({"not": {"enum": ["a", 1, None]}}, ["ab", 2, 1.5, True], ["a", 1, 1.0, None]),
        ({"if": INT, "then": {"minimum": 3}, "else": STR}, [3, ""], [2, None]),
        (typed("array", items={"$ref": "#"}), [[[], [[]]]], [[[1]]]),
        ({"$ref": "#x", "maximum": 3, "$defs": {"a": {"$anchor": "x"} | INT}}, [3], [4, ""]),
        (DRAFT4 | {"$ref": "#/definitions/a~1b", "maximum": 3, "definitions": {"a/b": INT}}, [4], [""]),
        (typed("array", contains=INT, maxItems=2), [[1], ["a", 1], [1, 1]], [[], ["a"], ["a", "b", 1]]),
        (typed("array", contains=INT, minContains=2, maxContains=2), [[1, "", 2]], [[1], [1, 2, 3]]),
        ({"allOf": [{"contains": INT}, {"contains": STR}]}, [[1, ""], ["", None, 1]], [[1], ["", ""]]),
        ({"not": {"items": INT}}, [[1, ""]], [[], [1]]),
        (
            {"allOf": [{"properties": {"a": INT}}], "properties": {"b": INT}, "unevaluatedProperties": STR},
            [{"a": 1, "b": 1, "c": ""}],
            [{"a": ""}, {"c": 1}],
        ),
        ({"allOf": [{"prefixItems": [INT]}], "unevaluatedItems": False}, [[], [1]], [[1, 1]]),
        (
            {"oneOf": [typed("object", properties={key: INT}, additionalProperties=False) for key in "ab"]},
            [{"a": 1}, {"b": 1}],
            [{}, {"a": 1, "b": 1}],
        ),
        (
            {"oneOf": [{"properties": {key: INT}, "required": [key]} for key in "abcdefghijklmnop"]},
            [{"a": 1}, {"p": 1}],
            [{}, {"a": 1, "b": 1}, {"a": ""}],
        ),
        (typed("string", nullable=True, enum=["a"]), ["a", None], ["b"]),
        (typed("string", format="url"), ["https://example.com"], [1]),
        (typed("string", pattern=r"^[^[\]]+$"), ["ab"], ["a[", "]"]),
        (typed("integer", minimum=-(2**63), maximum=2**63 - 1), [-(2**63), 2**63 - 1], [2**63, -(2**63) - 1]),
        ({"enum": [1234567890123456789]}, [1234567890123456789], [1234567890123456768]),
        (typed("integer", multipleOf=60), [0, 3600, -120], [90, 61]),
        (
            {"properties": {"a": INT | {"required": True, "divisibleBy": 2}}, "extends": {"disallow": "array"}},
            [{"a": 2}],
            [{}, {"a": 1}, []],
        ),
        ({"$schema": "http://json-schema.org/draft-03/schema#", "type": "any", "disallow": ["null"]}, [1], [None]),
        (
            {"$ref": "#/components/default", "components": {"default": {"format": "date"}}},
            ["2024-02-29"],
            ["2023-02-29"],
        ),
        ({"oneOf": [{"properties": {"a": {"const": "\x1b"}}}, {"required": ["a"]}]}, [{"a": 1}], [{"a": "\x1b"}]),
        (
            {"allOf": [{"required": ["a"]}, {"required": ["b"]}], "$defs": {"x": {"const": "\x1b"}}},
            [{"a": 1, "b": 1}],
            [{}],
        ),
        ({"$id": "https://example.com/a", "$ref": "b", "$defs": {"b": {"$id": "b"} | INT}}, [1], [""]),
    ],
)
@pytest.mark.parametrize("backend", BACKENDS)
def test_keywords(backend, schema, valid, invalid):
    takes = taker(schema, backend)
    for indent in None, 2:
        assert [
            value for value in valid + invalid if takes(json.dumps(value, ensure_ascii=False, indent=indent))
        ] == valid


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("schema", "text"),
    [
        *((True, text) for text in ['{"a":}', "[,1]", "[1,]", "01", "1.", '"\n"', r'"\x"', r'"\ud800"', "{1:1}"]),
        ({"properties": {"a": INT}}, '{"a":1,"a":""}'),
        ({"properties": {"a": INT}}, r'{"\u0061":""}'),
        ({"required": ["a"], "minProperties": 2}, r'{"a":1,"\u0061":2}'),
        (typed("number"), "1e999"),
        (typed("number"), "1.8e308"),
        (typed("number"), "0." + "3" * 25),
        (typed("integer"), "1" * 40),
        (typed("number", exclusiveMaximum=1), "0.99999999999999999"),
        (typed("string", format="hostname"), '"' + ".".join(["a" * 50] * 5) + '"'),
        ({"properties": {"a/": INT}}, r'{"a\/":""}'),
        ({"properties": {"\n": INT}}, r'{"\u000a":""}'),
        ({"properties": {"\x1f": INT}}, r'{"\u001F":""}'),
        (typed("string", format="date-time"), '"2023-02-29T00:00:00Z"'),
        (typed("string", format="time"), '"01:02:60Z"'),
        (typed("string", minLength=2), r'"\ud83d\ude00"'),
        (typed("integer", maximum=2**63 - 1), str(2**63)),
    ],
)
def test_text_that_only_looks_valid(backend, schema, text):
    assert not taker(schema, backend)(text)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_constant_can_need_an_escape(backend):
    takes = taker({"properties": {"a": {"enum": ["\x1f", "b"]}}}, backend)
    assert takes(r'{"a":"\u001f"}')
    assert not takes(r'{"\u0061":1}')


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "schema", [STR, {"const": "Montréal😀"}, {"pattern": "^M.+$"}, {"maxLength": 9}, {"propertyNames": STR}]
)
def test_escapes_mean_their_characters(backend, schema):
    takes = taker(schema, backend)
    assert takes(r'"Montr\u00e9al\ud83d\ude00"')
    assert takes(r'"Montr\u00E9al\uD83D\uDE00"')


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_key_may_hold_escapes_beside_listed_keys(backend):
    takes = taker({"properties": {"é": INT}, "additionalProperties": STR}, backend)
    assert takes(r'{"\u00e9":1,"Montr\u00e9al":"Montr\u00e9al"}')
    assert not takes(r'{"\u00e9":""}')


@pytest.mark.parametrize("schema", [typed("number"), typed("number", minimum=-1.7976931348623157e308)])
def test_every_floats_repr_fits(schema):
    floats = [5e-324, 1e-05, 0.00012345678901234567, 1e15 + 0.5, 1e16, -2.5e-300, 1.7976931348623157e308]
    assert all(map(taker(schema), [*map(repr, floats), str(2**128), str(-(2**127))]))


@pytest.mark.parametrize(
    "envelope",
    [
        {"name": "n", "strict": True, "schema": INT},
        {"name": "n", "description": "d", "parameters": INT},
        {"name": "n", "inputSchema": INT},
        {"name": "n", "input_schema": INT},
        {"type": "function", "function": {"name": "n", "parameters": INT}},
        {"type": "json_schema", "json_schema": {"name": "n", "schema": INT}},
        {"type": "json_schema", "name": "n", "schema": INT},
    ],
)
def test_the_schema_in_an_envelope_is_the_one_that_counts(envelope):
    assert list(map(taker(envelope), ["1", '"a"', "{}"])) == [True, False, False]


def test_json_object_is_any_object():
    assert list(map(taker({"type": "json_object"}), ['{"a":[1]}', "[]"])) == [True, False]


@pytest.mark.parametrize("backend", BACKENDS)
def test_no_comma_comes_where_no_key_can_follow(backend):
    schema = typed("object", properties={"a": INT}, patternProperties={"^a$": {}}, additionalProperties=False)
    matcher = vb.Constraint(vb.Grammar.json_schema(schema), VOCAB, backend).matcher()
    assert matcher.validate(b'{"a":1,') == 6


def test_exclusive_bounds_hold_after_rounding_to_a_float():
    takes = taker(typed("number", exclusiveMinimum=0, exclusiveMaximum=1))
    assert [takes(text) for text in ("0." + "9" * 15, "0." + "9" * 20, "0." + "0" * 24)] == [True, False, False]


def test_repeated_keys_cannot_meet_a_minimum():
    takes = taker({"minProperties": 3, "properties": {"k": {}}})
    assert takes('{"é": 1, "k": 2, "b": 3}')
    assert takes('{"a": 1, "ab": 2, "": 3}')
    assert not takes('{"é": 1, "\\u00e9": 2, "b": 3}')
    assert not takes('{"a": 1, "b": 2, "a": 3}')


@pytest.mark.parametrize("backend", ["kbnf", "llguidance"])
def test_a_library_cannot_count_unlisted_keys(backend):
    with pytest.raises(vb.GrammarError, match=r"'minProperties' at #/items.*name no backend"):
        taker({"items": {"minProperties": 2}}, backend)


def test_the_default_whitespace_is_what_printers_write():
    takes = taker({})
    value = {"a": [1, {"b": []}], "c": {}}
    printed = [json.dumps(value, **style) for style in ({}, {"separators": ",:"}, {"indent": 4}, {"indent": "\t"})]
    assert all(map(takes, [*printed, printed[2].replace("\n", "\r\n"), '{ "a": [ 1 ] }']))
    assert not any(map(takes, ["[true\n,1]", "[1,\n\n2]", "[1,  2]", '{"a":\n1}']))
    assert taker({}, max_whitespace=64)('[true\n\n,\n\n"next"]')


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"properties": {"a": {"uniqueItems": True, "contains": INT}}}, "'uniqueItems' at #/properties/a"),
        ({"items": {"contains": INT, "prefixItems": [STR]}}, "'contains' at #/items"),
        ({"not": {"unevaluatedProperties": False}}, "'unevaluatedProperties under not' at #"),
        ({"uniqueItems": True, "items": {"type": "boolean"}, "minItems": 3}, "'uniqueItems' at #.*3 different"),
        ({"anyOf": [{"pattern": r"(a)\1"}]}, "'pattern' at #/anyOf/0"),
        ({"patternProperties": {"(": {}}}, "'patternProperties' at #"),
        ({"prefixItems": [STR, STR | {"not": {"format": "date"}}]}, "'format under not' at #/prefixItems/1/not"),
        ({"$dynamicRef": "#x"}, r"'\$dynamicRef' at #: .*use '\$ref'"),
        ({"not": {"propertyNames": STR}}, "'propertyNames under not' at #/not"),
        ({"$ref": "#"}, "refers to itself"),
        ({"$ref": "https://example.com/other"}, r"'\$ref' at #.*nothing is fetched"),
        ({"anyOf": [{"$ref": "#"}, INT]}, r"'\$ref' at #"),
        ({"minLength": "3"}, "'minLength' at #"),
        ({"type": "nope"}, "'type' at #"),
        ({"properties": {"a": 1}}, "#/properties/a must be a schema"),
        (False, "unsatisfiable"),
        (typed("integer", minimum=2, maximum=1), "unsatisfiable"),
        (typed("object", properties={"a": {"$ref": "#"}}, required=["a"]), "unsatisfiable"),
    ],
)
def test_refusals_name_the_keyword_and_its_path(schema, message):
    with pytest.raises(vb.GrammarError, match=message):
        taker(schema)


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: Annotated[int, pydantic.Field(gt=0, le=9)] = 9


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    pups: list["Dog"] = []


class Everything(pydantic.BaseModel):
    pet: Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]
    colours: set[Colour]
    pair: tuple[int, str]
    scores: dict[Colour, float | None]
    price: decimal.Decimal
    born: datetime.datetime
    wait: datetime.timedelta
    key: uuid.UUID
    host: ipaddress.IPv6Address
    site: pydantic.HttpUrl


def test_what_pydantic_writes_is_accepted():
    value = Everything(
        pet=Dog(kind="dog", pups=[Dog(kind="dog")]),
        colours=set(Colour),
        pair=(1, "é"),
        scores={Colour.RED: 1e-7, Colour.BLUE: None},
        price="1.50",
        born="2024-02-29T01:02:03.4Z",
        wait=datetime.timedelta(days=3, hours=1),
        key=uuid.UUID(int=7),
        host="2001:db8::1",
        site="https://example.com/a?b=c",
    )
    takes, text = taker(Everything), value.model_dump_json(indent=4)
    assert takes(text)
    assert not takes(text.replace('"dog"', '"cow"'))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("limit", [0, 1, 8, 64])
def test_whitespace_is_bounded_everywhere(backend, limit):
    takes = taker({"properties": {"a": {"maxItems": 9}, "b": {"const": [1]}}}, backend, max_whitespace=limit)
    gaps = [
        "{",
        '"a"',
        ":",
        "[",
        "1",
        ",",
        "[",
        "]",
        ",",
        "{",
        "}",
        "]",
        ",",
        '"b"',
        ":",
        "[",
        "1",
        "]",
        ",",
        '"\\" "',
        ":",
        "0",
        "}",
    ]
    assert takes((" \t\r\n" * 16)[:limit].join(gaps))
    assert not [at for at in range(1, len(gaps)) if takes("".join([*gaps[:at], " " * (limit + 1), *gaps[at:]]))]


def test_unique_items_with_no_whitespace():
    takes = taker({"items": {"enum": [1, 2]}, "uniqueItems": True}, max_whitespace=0)
    assert list(map(takes, ["[1,2]", "[1,,2]", "[,1]", "[1,]"])) == [True, False, False, False]
