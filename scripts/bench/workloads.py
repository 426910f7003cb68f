"""Real vocabularies, and the grammars and documents that are timed under them."""

import json
import random
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import tokenizers
import transformers
from tokenizer_files import gguf_file

import vocabridge as vb
from vocabridge.formatron import FormatterBuilder
from vocabridge.vocab.formats.gguf_header import read_metadata

# isort: split
from formatron.schemas.pydantic import ClassSchema

GGUF_NAMES = {"32k": "deepseek-coder", "128k": "llama-bpe", "262k": "gemma-4"}
MAX_TOKENS = 200
SCALAR = re.compile(r'"(?:[^"\\]|\\.)*"(:)?|[0-9.]+')
WORD_OR_DIGIT = re.compile("[A-Za-z]{2,}|[0-9]")


class Model:
    """One of llama.cpp's test vocabularies, as a transformers tokenizer that every peer can read."""

    def __init__(self, size):
        self.name, self.path = size, gguf_file(GGUF_NAMES[size])
        source, keys = vb.load_vocabulary(self.path), ["tokenizer.ggml.tokens", "tokenizer.ggml.merges"]
        with self.path.open("rb") as file:
            pieces, merges = ([text.decode() for text in texts] for texts in map(read_metadata(file, keys).get, keys))
        is_byte_level = source.encoding == "byte-level"
        ids = {piece: token_id for token_id, piece in enumerate(pieces)}
        pairs = [tuple(merge.split(" ")) for merge in merges]
        fast = tokenizers.Tokenizer(tokenizers.models.BPE(ids, pairs, byte_fallback=not is_byte_level))
        decoders = tokenizers.decoders
        if is_byte_level:
            fast.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
            fast.decoder = decoders.ByteLevel()
        else:
            fast.normalizer = tokenizers.normalizers.Replace(" ", "▁")
            fast.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
        fast.add_special_tokens([pieces[token_id] for token_id in sorted(source.special_ids)])
        self.tokenizer = transformers.TokenizersBackend(tokenizer_object=fast, eos_token=pieces[source.eos_ids[0]])
        self.vocab = vb.load_vocabulary(self.tokenizer)
        self.other_cases = []  # what a server has seen before the timed ones

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False)

    @cached_property
    def words(self):
        return [token.decode().strip() for token in self.vocab.tokens[:30000] if token[1:].isalpha() and token[0] == 32]


@dataclass
class Case:
    """Each stage has one document for each row of the batch, all of one length."""

    grammar: vb.Grammar
    rows: list[list[int]]
    varied: list[list[int]]  # the same fields with other values, since a repeated document would look free
    other: list[list[int]] | None = None  # a document that was written on its own
    builder: FormatterBuilder | None = None

    @property
    def stages(self):
        return {"cold": self.rows, "cached": self.varied} | ({"another document": self.other} if self.other else {})


def schema_cases(model, folder, half, limit):
    """Every other schema of a MaskBench folder, so that tuning and reporting can use different ones."""

    def cases():
        paths = sorted(folder.glob("*.json"))[half::2]
        for path in random.Random(0).sample(paths, len(paths)):
            case = json.loads(path.read_text("utf-8"))
            grammar = vb.Grammar.json_schema(case["schema"])
            texts = [json.dumps(test["data"], ensure_ascii=False) for test in case.get("tests", []) if test["valid"]]
            if documents := [model.encode(text)[:MAX_TOKENS] for text in texts]:
                varied = vary(model, grammar, model.tokenizer.decode(documents[0]))
                yield Case(grammar, documents[:1], [model.encode(varied)[:MAX_TOKENS]], documents[1:2])

    return list(islice(cases(), limit))


def vary(model, grammar, text):
    """The text with other words and digits in each value where the schema allows that."""
    pick = random.Random(0)

    def replacement(part):
        return pick.choice("123456789" if part[0].isdigit() else model.words)

    try:
        matcher = vb.Constraint(grammar, model.vocab).matcher()
    except vb.GrammarError:
        matcher = None
    for value in reversed(list(SCALAR.finditer(text))):
        changed = text[: value.start()] + WORD_OR_DIGIT.sub(replacement, value[0]) + text[value.end() :]
        if matcher and not value[1] and matcher.validate(ids := model.encode(changed)) == len(ids):
            text = changed
    return text


def regex_cases(model):
    examples = {
        r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}": ("2024-02-29T17:45", "1999-11-03T08:10"),
        r"[a-z0-9._]+@[a-z0-9-]+\.(com|org|net)": ("first.last_99@mail-service.org", "help.desk@example-2.com"),
        r"([A-Z][a-z ,]+\. ){2}": (
            "The quick brown fox jumps over the dog. It is fast, and the dog is asleep. ",
            "Rain fell all night on the harbour. By morning, every boat had gone out. ",
        ),
        r"Answer: (yes|no)\nReason: [^\n]+\n": (
            "Answer: no\nReason: the 2nd premise (see above) does not hold.\n",
            "Answer: yes\nReason: both sides add up to 12, so they are equal.\n",
        ),
    }
    return [
        Case(vb.Grammar.regex(pattern), *([model.encode(text)] for text in texts))
        for pattern, texts in examples.items()
    ]


def gbnf_cases(model):
    examples = {
        """root ::= sum " = " [0-9]+
        sum ::= term (" " [-+*/] " " term)*
        term ::= [0-9]+ | [a-z]+ | "(" sum ")\"""": ("(width + 12) * (3 - (x / 4)) = 96", "7 * (rate - 250) + tax = 1"),
        """root ::= ("- " [^\\n]+ "\\n"){1,5}""": (
            "- Buy milk and eggs\n- Call the bank before 5\n- Water the plants\n",
            "- Fix the failing build\n- Write the release notes, briefly\n",
        ),
        """root ::= "SELECT " name (", " name)* " FROM " name (" WHERE " test (" AND " test)*)? ";"
        test ::= name (" = " | " > ") ([0-9]+ | "'" [^']* "'")
        name ::= [a-z_] [a-z0-9_]*""": (
            "SELECT name, total_cost FROM orders WHERE city = 'New York' AND year > 2019;",
            "SELECT id FROM users WHERE last_name = 'de la Cruz';",
        ),
    }
    return [
        Case(vb.Grammar.gbnf(source), *([model.encode(text)] for text in texts)) for source, texts in examples.items()
    ]


def template_cases(model):
    f = FormatterBuilder()
    f.append_line(f"Mood: {f.choose('happy', 'sad', 'unsure', capture_name='mood')}")
    f.append_line(f"Score: {f.regex('[0-9]{1,3}', capture_name='score')}")
    f.append_line(f"Quote: {f.substr('It was the best of times, it was the worst of times', capture_name='quote')}")
    f.append_str(f"Why: {f.str(stop='.', capture_name='why')}")
    text = "Mood: unsure\nScore: 55\nQuote: the worst of times\nWhy: the text says both things at once."
    varied = "Mood: sad\nScore: 7\nQuote: it was the worst\nWhy: its last words are the darker ones."
    return [Case(vb.Grammar.formatron(f), [model.encode(text)], [model.encode(varied)], builder=f)]


def json_template_cases(model):
    class Person(ClassSchema):
        name: str
        age: int
        hobbies: list[str]

    f = FormatterBuilder()
    f.append_line(f"Here it is: {f.json(Person, capture_name='person')}")
    people = [
        {"name": "Ada Lovelace", "age": 36, "hobbies": ["writing notes on engines", "riding", "the harp"]},
        {"name": "A Spanish baker", "age": 52, "hobbies": ["long walks by the sea", "chess with his niece"]},
    ]
    rows = ([model.encode(f"Here it is: {json.dumps(person)}\n")] for person in people)
    return [Case(vb.Grammar.formatron(f), *rows, builder=f)]


def record_cases(model, batch, length):
    """A list of records of any length, different in each row."""
    fields = {"name": {"type": "string"}, "age": {"type": "integer"}, "note": {"type": "string"}}
    record = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
    pick = random.Random(0)

    def row():
        records = [
            {"name": pick.choice(model.words), "age": pick.randrange(99), "note": " ".join(pick.sample(model.words, 9))}
            for _ in range(length // 15 + 1)
        ]
        return model.encode(json.dumps(records))[:length]

    first, second = ([row() for _ in range(batch)] for _ in range(2))
    return [Case(vb.Grammar.json_schema({"type": "array", "items": record}), first, second)]
