"""Count the usable results that SmolLM2 extracts under each library's defaults, at temperature 0.8."""

import argparse
import sys
import warnings
from collections import Counter, defaultdict
from functools import cache, partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests" / "support"))

import outlines
import pydantic
import torch
import transformers
import xgrammar.contrib.hf
from models import SMOLLM2
from tasks import TEXTS, extraction_messages
from tqdm import tqdm

import vocabridge as vb
from vocabridge.engines.transformers import ConstraintLogitsProcessor

MAX_TOKENS = 150
OUTCOMES = ("usable", "complete but invalid", "cut off", "type refused")

tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2, padding_side="left")
model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)


def ours(kind, finish_within=None, **options):
    return ConstraintLogitsProcessor(
        vb.Constraint(vb.Grammar.json_schema(kind, **options), tokenizer), finish_within=finish_within
    )


def with_outlines(kind):
    return outlines.Generator(outlines.from_transformers(model, tokenizer), kind).logits_processor


@cache
def xgrammar_compiler():
    return xgrammar.GrammarCompiler(xgrammar.TokenizerInfo.from_huggingface(tokenizer))


def with_xgrammar(kind):
    return xgrammar.contrib.hf.LogitsProcessor(xgrammar_compiler().compile_json_schema(kind))


CONTESTANTS = {
    "vocabridge": ours,
    f"vocabridge, finish_within={MAX_TOKENS}": partial(ours, finish_within=MAX_TOKENS),
    "vocabridge, max_whitespace=64": partial(ours, max_whitespace=64),
    "vocabridge, max_whitespace=0": partial(ours, max_whitespace=0),
    "Outlines": with_outlines,
    "xgrammar": with_xgrammar,
}


def outcomes(new_processor, kind, seed):
    """For each text, what came of it and how many tokens that took."""
    try:
        processor = new_processor(kind)
    except Exception:
        return [("type refused", 0)] * len(TEXTS[kind])
    chats = [extraction_messages(kind, text) for text in TEXTS[kind]]
    prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
    torch.manual_seed(seed)
    sampling = {"do_sample": True, "temperature": 0.8, "max_new_tokens": MAX_TOKENS}
    output = model.generate(**prompts, logits_processor=[processor], **sampling)
    return [judge(kind, ids) for ids in output[:, prompts["input_ids"].shape[1] :].tolist()]


def judge(kind, ids):
    if tokenizer.eos_token_id not in ids:
        return "cut off", len(ids)
    length = ids.index(tokenizer.eos_token_id)
    try:
        kind.model_validate_json(tokenizer.decode(ids[:length]))
    except pydantic.ValidationError:
        return "complete but invalid", length
    return "usable", length


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    results = defaultdict(list)
    for kind, seed in tqdm([(kind, seed) for kind in TEXTS for seed in range(args.seeds)], leave=False):
        for name in args.only:
            results[name] += outcomes(CONTESTANTS[name], kind, seed)
    print(f"| | {' | '.join(OUTCOMES)} | tokens, mean |\n" + "|---" * (len(OUTCOMES) + 2) + "|")
    for name, found in results.items():
        counts, lengths = Counter(outcome for outcome, _ in found), [length for _, length in found if length]
        print(f"| {name} | {' | '.join(str(counts[each]) for each in OUTCOMES)} | {sum(lengths) / len(lengths):.0f} |")
