"""Time logits processors inside a real `generate`, where the model empties the CPU's caches before each step."""

import sys
import types
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests" / "support"))

import exllama_cpu
import hooks
import torch
import transformers
from models import SMOLLM2
from timing import Stopwatch, race
from workloads import Case

import vocabridge as vb

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
FIELDS = {"name": TEXT, "age": NUMBER, "city": TEXT, "job": TEXT, "story": TEXT}
SCHEMA = {"type": "object", "properties": FIELDS, "required": list(FIELDS), "additionalProperties": False}
PEOPLE = ["a poet", "a Spanish baker", "an old sailor", "a chess player", "a nurse", "a pilot", "a farmer"]


class Model(types.SimpleNamespace):
    __hash__ = object.__hash__  # the peers' vocabularies are cached by model


def contestant(start, network, prompt):
    watch, processor = Stopwatch(), start()
    ids = torch.tensor([prompt])
    with exllama_cpu.no_cuda():  # Formatron asks for pinned memory
        network.generate(ids, logits_processor=[lambda ids, scores: watch(processor, ids, scores)], max_new_tokens=60)
    yield "each step", watch.laps


if __name__ == "__main__":
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2)
    network = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
    model = Model(tokenizer=tokenizer, vocab=vb.load_vocabulary(tokenizer))
    case = Case(vb.Grammar.json_schema(SCHEMA), rows=[[]], varied=[[]])
    prompts = [vb.encode_chat(tokenizer, [{"role": "user", "content": f"Describe {who} in JSON."}]) for who in PEOPLE]
    starts = {name: prepare(model, case) for name, prepare in hooks.ENGINES["transformers"].items()}
    contestants = {name: partial(contestant, start, network) for name, start in starts.items()}
    race("SmolLM2, the first request", contestants, prompts[:1])
    race("SmolLM2, later requests", contestants, prompts[1:])
