"""Count forward passes in both ExLlamas' real generators. A stand-in network replays what SmolLM2 wrote."""

import sys
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).parents[2] / "tests" / "support"))

import exllama_cpu
import torch
from models import SMOLLM2, model_folder
from whole_requests import MAX_TOKENS, WORKLOADS, model, tokenizer

import vocabridge as vb
from vocabridge.engines.transformers import generate

v2, v3 = exllama_cpu.import_v2().generator, exllama_cpu.import_v3()

from vocabridge.engines import exllamav2, exllamav3  # noqa: E402

DRAFT_TOKENS = 7  # the most that ExLlamaV2 takes by default


def v2_parts():
    own = exllama_cpu.v2_tokenizer(model_folder(SMOLLM2))
    arguments = exllama_cpu.v2_arguments(own, None)
    generator = v2.ExLlamaV2DynamicGenerator(**arguments, use_ngram_draft=True, num_draft_tokens=DRAFT_TOKENS)
    return generator, exllamav2, v2.ExLlamaV2DynamicJob, {"gen_settings": v2.ExLlamaV2Sampler.Settings.greedy()}


def v3_parts():
    arguments = exllama_cpu.v3_arguments(exllama_cpu.v3_tokenizer(model_folder(SMOLLM2)), None)
    generator = v3.Generator(**arguments, ngram_match_min=3, num_draft_tokens=DRAFT_TOKENS)
    return generator, exllamav3, v3.Job, {"sampler": v3.ArgmaxSampler()}


def passes(parts, kind, prompt, written):
    generator, hook, new_job, sampling = parts
    constrained = hook.ConstraintFilter(vb.Constraint(vb.Grammar.json_schema(kind), tokenizer), generator.tokenizer)
    job = new_job(input_ids=torch.tensor([prompt]), filters=[constrained], max_new_tokens=2 * MAX_TOKENS, **sampling)

    def logits(ids):
        ahead = (written + written[-1:] * 2 * DRAFT_TOKENS)[job.new_tokens :][: ids.shape[1]]
        return 100 * torch.nn.functional.one_hot(torch.tensor([ahead]), len(tokenizer)).half()

    generator.model.logits = counted = mock.Mock(side_effect=logits)
    exllama_cpu.run_jobs(generator, [job])
    assert constrained.text == tokenizer.decode(written[:-1])
    return counted.call_count


def document(kind, chat):
    prompt, written = vb.encode_chat(tokenizer, chat), []
    generate(model, tokenizer, kind, prompt, finish_within=MAX_TOKENS, on_token=lambda g: written.append(g.last_token))
    return kind, prompt, written


if __name__ == "__main__":
    # ExLlamaV3 finds its own drafts in a compiled kernel, so only ours are counted there.
    no_draft = mock.patch.object(v3.Job, "get_ngram_draft", return_value=torch.empty(1, 0, dtype=torch.long))
    for title, tasks in WORKLOADS.items():
        documents = [document(kind, chat) for kind, chats in tasks for chat in chats]
        for name, build in ("ExLlamaV2", v2_parts), ("ExLlamaV3", v3_parts):
            vb.set_cache_size()
            with exllama_cpu.no_cuda(), mock.patch("exllamav3_ext.BC_SAM"), no_draft:
                parts = build()
                count = sum(passes(parts, *each) for each in documents)
            print(f"{title}, {name}: {sum(len(each[2]) for each in documents) / count:.2f} tokens a pass")
