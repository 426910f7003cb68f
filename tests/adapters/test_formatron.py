import datetime
import pickle
import random
from typing import Annotated, Literal

import pydantic
import pytest
from walks import finish

import vocabridge as vb
from vocabridge.backends.kbnf import engine_vocabulary
from vocabridge.conformance.backend import EOS, VOCAB, accept
from vocabridge.formatron import FormatterBuilder

# isort: split
from formatron import formatter
from formatron.extractor import NonterminalExtractor
from formatron.schemas.dict_inference import infer_mapping
from formatron.schemas.json_schema import create_schema
from formatron.schemas.pydantic import ClassSchema, callable_schema
from formatron.schemas.schema import SubstringOf

HEADER = {"$id": "https://example.com/a", "$schema": "https://json-schema.org/draft/2020-12/schema"}
both_builders = pytest.mark.parametrize("builder", [FormatterBuilder, formatter.FormatterBuilder])


class Pet(ClassSchema):
    name: str
    legs: int


class Owner(ClassSchema):
    name: Annotated[str, SubstringOf('Ann "Bo" Cé')]
    code: Annotated[str, pydantic.Field(pattern="[a-c]+")] = "a"
    pets: list[Pet] = pydantic.Field([])


class Visit(pydantic.BaseModel):
    day: datetime.date

    @pydantic.field_validator("day")
    @classmethod
    def open_then(cls, day):
        assert day.weekday() < 5, "closed at weekends"
        return day


@callable_schema
def add(a: int, b: int = 10, /, *, c: Annotated[int, pydantic.Field(ge=0)], d: int = 100):
    return a + b + c + d


def greet(name: Literal["Ann", "Bo"]):
    return f"hi {name}"


def from_dict(schema):
    return create_schema(HEADER | {"type": "object", "properties": {"a": schema}})


class Sum(NonterminalExtractor):
    def __init__(self, nonterminal, digit):
        super().__init__(nonterminal, "sum")
        self.digit = digit.kbnf_reference

    @property
    def kbnf_definition(self):
        return f'{self.nonterminal} ::= {self.digit} | {self.nonterminal} "+" {self.digit};'

    def extract(self, input_str):
        expression, _, rest = input_str.partition(".")
        return "." + rest, sum(map(int, expression.split("+")))


def captures(builder, text):
    grammar = pickle.loads(pickle.dumps(vb.Grammar.formatron(builder)))
    return accept(vb.Constraint(grammar, VOCAB).matcher(), *text.encode(), EOS).result()


def json_template(builder, schema):
    f = builder()
    f.append_line(f"{f.json(schema, capture_name='value')}")
    return f


def takes(builder, text):
    ids = [*text.encode(), EOS]
    return vb.Constraint(vb.Grammar.formatron(builder), VOCAB).matcher().validate(ids) == len(ids)


def test_every_kind_of_part_is_captured():
    f = FormatterBuilder()
    f.append_line(f"{f.choose('cat', 'dog', capture_name='kind')} {f.regex('([0-9]+)y', capture_name='age')}")
    f.append_line(f"{f.substr('the quick fox', capture_name='quote')}: {f.json(Pet, capture_name='pet')}")
    f.append_str(f"{f.regex_complement(';', capture_name='note')};{f.str(stop='.', capture_name='rest')}")
    found = captures(f, 'dog 12y\nquick: {"name": "Rex", "legs": 4}\ngood;boy.')
    assert found.pop("age").group(1) == "12"
    assert found.pop("rest").group() == "boy."
    assert found == {"kind": "dog", "quote": "quick", "pet": Pet(name="Rex", legs=4), "note": "good"}


def test_a_custom_extractor_can_use_other_parts():
    f = FormatterBuilder()
    digit = f.regex("[0-9]")
    f.append_str(f"{f.extractor(lambda nonterminal: Sum(nonterminal, digit))}.")
    assert captures(f, "1+2+4.") == {"sum": 7}


def test_a_name_used_three_times_gives_a_flat_list():
    f = FormatterBuilder()
    letter = f.choose("a", "b", "c", capture_name="letter")
    f.append_str(f"{letter},{letter},{letter}")
    assert captures(f, "c,a,b") == {"letter": ["c", "a", "b"]}


def test_captures_are_the_text_that_the_part_matched():
    f = FormatterBuilder()
    f.append_str(f"{f.choose('yes', 'no', 'none', capture_name='a')} yes {f.regex('.+', capture_name='b')}!")
    found = captures(f, "none yes really!")
    assert (found["a"], found["b"].group()) == ("none", "really")


def test_json_parts_that_could_swallow_what_follows():
    f = FormatterBuilder()
    f.append_line(f"v{f.json(int, capture_name='major')}.{f.json(int, capture_name='minor')}")
    assert captures(f, "v1.2\n") == {"major": 1, "minor": 2}


@pytest.mark.filterwarnings("ignore:Possible nested set")
@pytest.mark.parametrize("pattern", [r"\w+", "[[:alpha:]]+", r"\W*\s", r"(?i)k\d?"])
def test_whatever_the_mask_allows_is_captured(pattern):
    f = FormatterBuilder()
    f.append_str(f"{f.regex(pattern, capture_name='word')}!")
    texts = [*"नमस्ते K\u212ak٣\x1c²!", "</s>"]
    vocab = vb.Vocabulary([text.encode() for text in texts], len(texts) - 1)
    for seed in range(10):
        matcher = finish(random.Random(seed), vb.Constraint(vb.Grammar.formatron(f), vocab).matcher())
        assert matcher.result()["word"].group() == matcher.text[:-1]


def test_literal_text_stays_text():
    f = FormatterBuilder()
    f.append_str(text := 'it\'s "x"; start ::= \\ \U000e0041\x7f')
    assert captures(f, text) == {}


def test_a_grammar_is_a_snapshot_and_equal_builders_share_it():
    first, second = FormatterBuilder(), FormatterBuilder()
    for f in (first, second):
        f.append_line(f"{f.regex('[0-9]+')}")
    grammar = vb.Grammar.formatron(first)
    first.append_line("more")
    assert grammar == vb.Grammar.formatron(second)


def test_an_empty_builder_is_refused():
    with pytest.raises(vb.GrammarError, match="empty"):
        vb.Grammar.formatron(FormatterBuilder())


@both_builders
@pytest.mark.parametrize(
    ("schema", "good", "value", "bad"),
    [
        (Pet, '{"name": "a\\"", "legs": 4}', Pet(name='a"', legs=4), ['{"name": "a"}', '{"name":"a","legs":4,"x":1}']),
        (Owner, '{"name": "\\"Bo\\" Cé"}', Owner(name='"Bo" Cé'), ['{"name": "Bob"}', '{"name": "Bo", "code": "ad"}']),
        (add, '{"a": 1, "c": 2}', 113, ['{"a": 1}', '{"a": 1, "c": -2}', '{"a": 1, "b":, "c": 2}']),
        (callable_schema(greet), '{"name": "Bo"}', "hi Bo", ['{"name": "Cy"}']),
        (infer_mapping({"a": [1], "b": {"c": "x"}}), '{"a": [], "b": {"c": ""}}', {"a": [], "b": {"c": ""}}, ["{}"]),
        (from_dict({"type": "integer"}), "{}", {}, ['{"a":}', '{"a": "1"}']),
        (from_dict({"type": "array", "minItems": 1}), '{"a": [1]}', {"a": [1]}, ['{"a": [,1]}', '{"a": []}']),
        (from_dict({"enum": ["a.b", "C++", "it's"]}), '{"a": "C++"}', {"a": "C++"}, ['{"a": "aXb"}']),
        (from_dict({"const": {"b": [1]}}), '{"a": {"b": [1]}}', {"a": {"b": [1]}}, ['{"a": {"b": []}}']),
        (from_dict({"type": "number", "minimum": 0}), '{"a": 0.5}', {"a": 0.5}, ['{"a": -0.5}']),
        (from_dict({"type": "string", "pattern": ".+"}), '{"a": "x"}', {"a": "x"}, ['{"a": "x"y"}']),
        (from_dict({"$ref": "#"}), '{"a": {"a": {}}}', {"a": {"a": {}}}, ['{"a": {"a": 1}}']),
        (from_dict({"type": "string", "format": "date"}), '{"a": "2024-02-29"}', {"a": "2024-02-29"}, ['{"a": "x"}']),
        (
            from_dict({"type": "array", "items": {"type": "null"}, "maxItems": 1}),
            '{"a": [null]}',
            {"a": [None]},
            ['{"a": [1]}'],
        ),
        (create_schema(HEADER | {"type": "array", "items": {"type": "integer", "multipleOf": 2}}), "[2]", [2], ["[1]"]),
        (list[int], " [1, 2]", [1, 2], ["[1,]", "[" + " " * 65 + "]"]),
    ],
)
def test_json_parts_are_valid_and_typed(builder, schema, good, value, bad):
    f = json_template(builder, schema)
    assert captures(f, good + "\n") == {"value": value}
    assert not [text for text in bad if takes(f, text + "\n")]


def test_json_takes_plain_models_and_dicts():
    found = captures(json_template(FormatterBuilder, Visit), '{"day": "2024-02-29"}\n')
    assert found == {"value": Visit(day=datetime.date(2024, 2, 29))}
    f = json_template(FormatterBuilder, {"type": "array", "items": {"type": "null"}, "minItems": 1})
    assert captures(f, "[null]\n") == {"value": [None]}
    assert not takes(f, "[1]\n")


def test_a_validation_error_keeps_its_message():
    with pytest.raises(vb.GenerationError, match="closed at weekends"):
        captures(json_template(FormatterBuilder, Visit), '{"day": "2024-03-02"}\n')


@both_builders
def test_a_choice_captures_the_schema_that_the_text_fits(builder):
    f = builder()
    f.append_str(f"{f.choose(f.json(infer_mapping({'a': 1})), f.json(Pet), 'none', capture_name='x')}.")
    assert captures(f, '{"name": "Rex", "legs": 4}.') == {"x": Pet(name="Rex", legs=4)}
    assert captures(f, "none.") == {"x": "none"}


@pytest.mark.parametrize("padding", ["", "-" * 1000])
def test_several_substring_parts(padding):
    f = FormatterBuilder()
    f.append_str(f"{f.substr('abc' + padding, capture_name='a')}:{f.substr('xyz' + padding, capture_name='b')}.")
    assert captures(f, "bc:xy.") == {"a": "bc", "b": "xy"}
    assert not takes(f, "xy:bc.")


def test_formatrons_own_formatter_gets_the_same_rules():
    built = json_template(FormatterBuilder, Owner).build(engine_vocabulary(VOCAB), lambda ids: bytes(ids).decode())
    for byte in b'{"name": "Ann"}\n':
        built.accept_token(byte)
    assert built.captures == {"value": Owner(name="Ann")}
