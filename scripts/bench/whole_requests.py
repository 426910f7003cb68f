"""Time whole requests with SmolLM2, greedy, and count forward passes. A first request includes compiling."""

import argparse
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from functools import cache, partial
from pathlib import Path
from typing import Literal

sys.path.insert(0, str(Path(__file__).parents[2] / "tests" / "support"))

import exllama_cpu
import guidance
import llama_cpp
import outlines
import peers
import torch
import transformers
import xgrammar.contrib.hf
from formatron.integrations.transformers import FormattersLogitsProcessor
from gguf_models import convert
from models import SMOLLM2, model_folder
from pydantic import BaseModel
from tasks import TEXTS, extraction_messages
from tqdm import tqdm
from workloads import Case

import vocabridge as vb
from vocabridge.engines import llamacpp
from vocabridge.engines.transformers import ConstraintLogitsProcessor, generate

MAX_TOKENS = 120


class Ticket(BaseModel):
    topic: Literal["billing", "delivery", "account", "other"]
    urgent: bool


class Forecast(BaseModel):
    city: str
    days: int


class Call(BaseModel):
    """As a type, since not every peer has a grammar for tools."""

    name: Literal["get_forecast"]
    arguments: Forecast


class Story(BaseModel):
    story: str


def asking(question, subjects):
    return [[{"role": "user", "content": question.format(subject)}] for subject in subjects]


COMPLAINTS = ["I was charged twice.", "My parcel is a week late!", "I cannot log in.", "Do you sell gift cards?"]
TRIPS = ["Oslo for 3 days", "Cape Town for 7 days", "Lima for 2 days", "New Delhi for 10 days"]
HELD_OUT = list(TEXTS)[1::2]  # the drafts were tuned on the others
WORKLOADS = {
    "extraction": [(kind, [extraction_messages(kind, text) for text in TEXTS[kind]]) for kind in HELD_OUT],
    "classification": [(Ticket, asking("{}\n\nGive the topic, and whether it is urgent, as JSON.", COMPLAINTS))],
    "tool calls": [(Call, asking("Call get_forecast(city, days), in JSON, for {}.", TRIPS))],
    "free text": [(Story, asking("Write a long story about {}, as JSON.", ["a lighthouse", "two rival bakers"]))],
}

tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2, padding_side="left")
model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)


class Source:
    """What `peers` needs of a model."""

    tokenizer, vocab = tokenizer, vb.load_vocabulary(tokenizer)


def with_processor(new_processor, **options):
    def request(kind, ids):
        with exllama_cpu.no_cuda():  # Formatron asks for pinned memory
            prompt, processors = torch.tensor([ids]), [new_processor(kind)]
            output = model.generate(prompt, logits_processor=processors, max_new_tokens=MAX_TOKENS, **options)
        return output.shape[1] - len(ids), None

    return request


def ours(run, kind, ids, **options):
    generation = run(kind, ids, max_tokens=MAX_TOKENS, **options)
    return generation.tokens, generation.passes


def with_guidance(network, kind, ids):
    written = network + tokenizer.decode(ids) + guidance.json("out", schema=kind, temperature=0, max_tokens=MAX_TOKENS)
    return len(tokenizer.encode(written["out"])) + 1, None


def with_outlines(generator_for, kind):
    processor = generator_for(kind).logits_processor
    processor.reset()
    return processor


def transformers_contestants():
    def case(kind):
        return Case(vb.Grammar.json_schema(kind.model_json_schema()), [], [])

    def formatron_processor(kind):
        formatter(kind).reset()
        return FormattersLogitsProcessor([formatter(kind)], tokenizer.eos_token_id)

    def guidance_request(kind, ids):
        engine = network.engine  # it cannot cut back a cache of this transformers, so each request starts without one
        engine._past_key_values, engine._cached_token_ids = None, []
        return with_guidance(network, kind, ids)

    def processor(kind):
        return ConstraintLogitsProcessor(vb.Constraint(vb.Grammar.json_schema(kind), tokenizer))

    formatter = cache(lambda kind: peers.formatter(Source, case(kind)))
    compiled = cache(peers.xgrammar_compiler(Source).compile_json_schema)
    generator_for = cache(partial(outlines.Generator, outlines.from_transformers(model, tokenizer)))
    network = guidance.models.Transformers(model, tokenizer, echo=False)
    return {
        "vocabridge": partial(ours, partial(generate, model, tokenizer)),
        "vocabridge, draft=False": partial(ours, partial(generate, model, tokenizer), draft=False),
        "Outlines": with_processor(partial(with_outlines, generator_for)),
        "xgrammar": with_processor(lambda kind: xgrammar.contrib.hf.LogitsProcessor(compiled(kind))),
        "Formatron": with_processor(formatron_processor),
        "guidance": guidance_request,
        # No peer's processor can take a draft back, so ours stands in for them.
        "prompt lookup": with_processor(processor, prompt_lookup_num_tokens=10),
    }


def llama_contestants(folder):
    path = convert(model_folder(SMOLLM2, weights=True), Path(folder, "model.gguf"))
    load = partial(llama_cpp.Llama, path, n_threads=1, n_threads_batch=1, verbose=False)
    lookup = llama_cpp.llama_speculative.LlamaPromptLookupDecoding(num_pred_tokens=10)

    def completion(llm, options_for, kind, ids):
        usage = llm(ids, max_tokens=MAX_TOKENS, temperature=0, **options_for(kind))["usage"]
        return usage["completion_tokens"] + 1, None

    def outlines_options(kind):
        return {"logits_processor": llama_cpp.LogitsProcessorList([with_outlines(generator_for, kind)])}

    def our_options(kind):
        return {
            "logits_processor": llamacpp.ConstraintLogitsProcessor(vb.Constraint(vb.Grammar.json_schema(kind), llm))
        }

    llm = load()  # each contestant has its own, or it would find the prompt in another's cache
    generator_for = cache(partial(outlines.Generator, outlines.from_llamacpp(llm)))
    network = guidance.models.LlamaCpp(path, echo=False, n_threads=1, n_threads_batch=1, verbose=False)
    return {
        "vocabridge": partial(ours, partial(llamacpp.generate, load()), temp=0),
        "vocabridge, draft=False": partial(ours, partial(llamacpp.generate, load()), temp=0, draft=False),
        "Outlines": partial(completion, llm, outlines_options),
        "guidance": partial(with_guidance, network),
        "prompt lookup": partial(completion, load(draft_model=lookup, logits_all=True), our_options),
    }


def race(contestants, tasks):
    """For each contestant and request: the seconds, the tokens, and the passes if they are known."""
    runs = defaultdict(dict)
    requests = [(kind, number, chat) for kind, chats in tasks for number, chat in enumerate(chats)]
    for kind, number, chat in tqdm(requests, leave=False):
        for name, request in contestants.items():
            ids, start = vb.encode_chat(tokenizer, chat), time.perf_counter()
            try:
                counts = request(kind, ids)
            except Exception as error:
                tqdm.write(f"{name} failed on {kind.__name__}: {error!r:.100}", sys.stderr)
            else:
                runs[name][kind, number] = time.perf_counter() - start, *counts
    return runs


def show(title, runs):
    mine = runs["vocabridge"]
    print(f"\n{title}")
    for stage, keys in ("all", list(mine)), ("first", [key for key in mine if not key[1]]):
        print(f"  tokens a pass, {stage}: {sum(mine[key][1] for key in keys) / sum(mine[key][2] for key in keys):.2f}")
    for name, found in runs.items():
        seconds, tokens = (sum(run[column] for run in found.values()) for column in (0, 1))
        our_seconds, our_tokens = (sum(mine[key][column] for key in found) for column in (0, 1))
        firsts = [key for key in found if not key[1]]
        first = sum(found[key][0] for key in firsts) / (sum(mine[key][0] for key in firsts) or float("nan"))
        print(
            f"  {name:24}{len(found):3} ran, {seconds / len(found):5.2f} s and {tokens / len(found):3.0f} tokens each; "
            f"÷ ours: {seconds / our_seconds:.2f} a request, {first:.2f} a first one, "
            f"{seconds / tokens * our_tokens / our_seconds:.2f} a token"
        )


def batch():
    chats = asking("{}\n\nGive the topic, and whether it is urgent, as JSON.", COMPLAINTS * 4)
    for draft in True, False, True, False:
        start = time.perf_counter()
        generate(model, tokenizer, Ticket, chats, draft=draft)
        print(f"a batch of 16, {draft=}: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=["transformers", "llama.cpp"])
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        contestants = transformers_contestants() if args.engine == "transformers" else llama_contestants(folder)
        race(contestants, [(Forecast, asking("Give a city and days as JSON.{}", [""]))])  # each loads its vocabulary
        for title in args.only:
            show(title, race(contestants, WORKLOADS[title]))
    if args.engine == "transformers":
        batch()
