"""Make a small real model fill a type, call a tool, finish within a budget and fill a template.

An argument names the backend for the JSON: automaton, kbnf or llguidance.
"""

import sys

from pydantic import BaseModel
from transformers import AutoModelForCausalLM, AutoTokenizer

import vocabridge as vb
from vocabridge.engines.transformers import generate
from vocabridge.formatron import FormatterBuilder

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")


class Person(BaseModel):
    name: str
    age: int
    city: str


class Story(BaseModel):
    story: str


def get_weather(city: str):
    """Today's weather."""


def ask(question, grammar, backend=None, finish_within=100):
    constraint = vb.Constraint(grammar, tokenizer, backend)
    chat = [{"role": "user", "content": question}]
    generation = generate(model, tokenizer, constraint, chat, finish_within=finish_within)
    print(f"\n{question}\n  {constraint.backend} wrote: {generation.text!r}")
    print(f"  {generation.tokens} tokens in {generation.passes} passes" + ", shortened" * generation.was_shortened)
    print(f"  result: {generation.result()!r}")
    return generation.result()


question = "Maria Gonzalez, 34, lives in Valencia. Give her name, age and city as JSON."
person = ask(question, vb.Grammar.json_schema(Person), *sys.argv[1:2])

tools = vb.Grammar.tools([get_weather], "hermes", tool_choice="required", parallel=False)
message = ask("Call get_weather for the city Oslo.", tools)

story = ask("Write a long story about a lighthouse, as JSON.", vb.Grammar.json_schema(Story), finish_within=14)

f = FormatterBuilder()
year, body = f.regex("[0-9]{4}", capture_name="year"), f.choose("Mars", "the Moon", capture_name="body")
f.append_str(f"In {year}, Apollo 11 landed on {body}.")
captures = ask("When and where did Apollo 11 land?", vb.Grammar.formatron(f))

print("\nOffering the pieces 'In', ' 1969', ' never', ', Apollo 11 landed on the Moon.'")
matcher = vb.Constraint(vb.Grammar.formatron(f), tokenizer).matcher()
for piece in ("In", " 1969", " never", ", Apollo 11 landed on the Moon."):
    try:
        for token_id in tokenizer.encode(piece):
            matcher.accept_token(token_id)
    except vb.TokenRejected as rejection:
        print(" ", rejection)
print(f"  recovered: {matcher.text!r}, complete: {matcher.can_stop}")
