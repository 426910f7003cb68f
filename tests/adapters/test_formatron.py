import pickle

import pytest

import vocabridge as vb
from vocabridge.conformance.backend import EOS, VOCAB, accept
from vocabridge.formatron import FormatterBuilder

# isort: split
from formatron.extractor import NonterminalExtractor
from formatron.schemas.pydantic import ClassSchema


class Pet(ClassSchema):
    name: str
    legs: int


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
