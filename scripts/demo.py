"""Make a small real model write JSON and fill a template, and recover from a rejected token.

An argument names the backend for the JSON: automaton, kbnf or llguidance.
"""

import json
import sys

from transformers import AutoModelForCausalLM, AutoTokenizer

import vocabridge as vb
from vocabridge.engines.transformers import ConstraintLogitsProcessor
from vocabridge.formatron import FormatterBuilder

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 30}, "country": {"type": "string", "maxLength": 30}},
    "required": ["city", "country"],
    "additionalProperties": False,
}

tokenizer = AutoTokenizer.from_pretrained(MODEL)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
vocab = vb.load_vocabulary(tokenizer)
print(vocab)


def ask(question, grammar, backend=None):
    constraint = vb.Constraint(grammar, vocab, backend)
    processor = ConstraintLogitsProcessor(constraint)
    messages = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
    output = model.generate(**prompt, logits_processor=[processor], max_new_tokens=100)
    [generation] = processor.generations(output)
    print(f"\n{question}\n  {constraint.backend} wrote: {generation.text!r}")
    return generation.result()


place = ask("Where is the Eiffel Tower? Answer in JSON.", vb.Grammar.json_schema(SCHEMA), *sys.argv[1:2])
print("  parsed:", json.dumps(place))

f = FormatterBuilder()
year, body = f.regex("[0-9]{4}", capture_name="year"), f.choose("Mars", "the Moon", capture_name="body")
f.append_str(f"In {year}, Apollo 11 landed on {body}.")
captures = ask("When and where did Apollo 11 land?", vb.Grammar.formatron(f))
print("  captures:", {"year": captures["year"].group(), "body": captures["body"]})

print("\nOffering the pieces 'In', ' 1969', ' never', ', Apollo 11 landed on the Moon.'")
matcher = vb.Constraint(vb.Grammar.formatron(f), vocab).matcher()
for piece in ("In", " 1969", " never", ", Apollo 11 landed on the Moon."):
    try:
        for token_id in tokenizer.encode(piece):
            matcher.accept_token(token_id)
    except vb.TokenRejected as rejection:
        print(" ", rejection)
print(f"  recovered: {matcher.text!r}, complete: {matcher.can_stop}")
