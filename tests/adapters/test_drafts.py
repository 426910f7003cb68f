import json

import pydantic
import pytest
import transformers
from models import SMOLLM2
from tokenizer_files import llama3_folder
from walks import BACKENDS, BYTES

import vocabridge as vb
from vocabridge import Grammar


class Person(pydantic.BaseModel):
    full_name: str
    postal_code: int
    home_city: str | None = None


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(SMOLLM2)


@pytest.fixture(autouse=True)
def nothing_remembered():
    vb.set_cache_size()


def drafted(tokenizer, written, prompt="", grammar=None, backend=None, **options):
    constraint = vb.Constraint(grammar or Grammar.json_schema(Person), tokenizer, backend)
    matcher = constraint.matcher(prompt=tokenizer.encode(prompt), **options)
    for token_id in tokenizer.encode(written, add_special_tokens=False):
        matcher.accept_token(token_id)
    before = matcher.position, matcher.mask().tobytes()
    ids = matcher.draft(20)
    assert (matcher.position, matcher.mask().tobytes(), matcher.validate(ids)) == (*before, len(ids))
    return ids


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ('{"full_name":"Al",', '"postal_code":'),
        ('{"full_name": "Al",', ' "postal_code": '),
        ('{\n    "full_name": "Al",', '\n    "postal_code": '),
        ('{\n  "full_name": "Ada', ' Lovelace",\n  "postal_code": '),
        ('{"full_name": "Al", "postal_code": 9', '0210, "home_city": "'),
    ],
)
def test_the_next_key_in_the_texts_style_and_values_from_the_prompt(tokenizer, written, expected, backend):
    ids = drafted(tokenizer, written, "Ada Lovelace lives at 90210.", backend=backend)
    assert tokenizer.decode(ids) == expected


@pytest.mark.parametrize("source", [SMOLLM2, llama3_folder])
def test_forced_text_is_split_as_the_tokenizer_would(source):
    tokenizer = transformers.AutoTokenizer.from_pretrained(source() if callable(source) else source)
    text = 'Unquestionably,\n    "the_aardvark" is café-bound'
    assert drafted(tokenizer, "", grammar=Grammar.choice([text])) == tokenizer.encode(text, add_special_tokens=False)


def test_structure_is_remembered_across_requests_but_no_value(tokenizer):
    text = json.dumps({"home_city": "Secretville", "full_name": "Hidden Name", "postal_code": 73519}, indent=3)
    drafted(tokenizer, text)
    assert tokenizer.decode(drafted(tokenizer, "")) == '{\n   "home_city": "'
    for cut in "Secret", "Hidden", "73":
        assert drafted(tokenizer, text[: text.index(cut) + len(cut)]) == []
        assert not any(map(tokenizer.decode(drafted(tokenizer, text[: text.index(cut)].rstrip())).__contains__, "SH7"))


def test_no_draft_before_a_marker_or_past_a_budget(tokenizer):
    assert drafted(tokenizer, "Hm", start_after="</think>") == []
    assert len(drafted(tokenizer, '{"full_name": "A', "A B C D E F G H I J K L", finish_within=19)) < 14


def test_a_grammar_that_the_automaton_cannot_follow_drafts_its_forced_text():
    matcher = vb.Constraint(Grammar.lark('start: "abcd" /[0-9]/'), BYTES).matcher()
    assert (matcher.draft(3), matcher.draft(0)) == (list(b"abc"), [])
    with pytest.raises(vb.UsageError, match="limit"):
        matcher.draft(-1)
