"""transformers as an engine of the adapter matrix."""

from functools import cache

import torch
import transformers
from matrix import before_eos, bias_row

import vocabridge as vb
from vocabridge.conformance.engine import MAX_TOKENS, Outcome
from vocabridge.engines.transformers import ConstraintLogitsProcessor

PROMPT = torch.tensor([[*b"hi:"]])


class Transformers:
    def __init__(self, folder, device="cpu"):
        self.model = transformers.AutoModelForCausalLM.from_pretrained(folder).to(device)
        self.vocab = vb.load_vocabulary(transformers.AutoTokenizer.from_pretrained(folder))
        self.processor_for = cache(
            lambda *rows: ConstraintLogitsProcessor([row.constraint for row in rows], start_after=rows[0].start_after)
        )

    def run(self, requests, bias):
        processor, row = self.processor_for(*requests), bias_row(bias, self.vocab.size).to(self.model.device)
        prompts = PROMPT.repeat(len(requests), 1).to(self.model.device)
        processors = [lambda _, scores: scores + row, processor]
        output = self.model.generate(prompts, logits_processor=processors, max_new_tokens=MAX_TOKENS)
        rows = zip(output[:, 3:].tolist(), processor.generations(output), strict=True)
        return [Outcome(before_eos(ids, self.vocab), generation.result) for ids, generation in rows]
