"""Import ExLlamaV2 and ExLlamaV3 without a GPU. Their Python and V2's sampler are real; other kernels are replaced."""

import contextlib
import importlib.machinery
import importlib.util
import itertools
import os
import sys
import types
from functools import cache
from unittest import mock

import numpy as np
import torch
from exllama_sampler import sampler_functions


def partial_strings_match(text, offsets, table):
    """Where one of the strings starts in the text, -2 if the text ends inside one, or else -1."""
    text, table = bytes(text).decode("utf-32-le"), bytes(table)
    cuts = np.frombuffer(bytes(offsets), np.uint32).tolist()
    needles = [table[start:end].decode("utf-32-le") for start, end in itertools.pairwise(cuts)]
    if found := [text.find(needle) for needle in needles if needle in text]:
        return min(found)
    return -2 if any(text.endswith(needle[:k]) for needle in needles for k in range(1, len(needle))) else -1


def count_match(first, second, limit):
    same = [a == b for a, b in zip(first[0, :limit].tolist(), second[0].tolist(), strict=False)]
    return [*same, False].index(False)


def generator_stage_decode(arena, width, blocks, positions, rope, batch_ids, sequences, pages, offsets):
    for row, (sequence, page, offset) in enumerate(zip(sequences, pages, offsets, strict=False)):
        batch_ids[row, 0] = page[0, offset] = sequence[0, positions[row]]


def apply_logit_bitmask(source, target, words):
    bits = np.unpackbits(words.numpy().view(np.uint8), axis=-1, count=source.shape[1], bitorder="little")
    target.copy_(source.masked_fill(torch.from_numpy(bits == 0), -torch.inf))


class Kernels(types.ModuleType):
    """Kernels are looked up at import time, so a missing one fails only when it is called."""

    def __init__(self, name, *functions, **named):
        super().__init__(name)
        vars(self).update({function.__name__: function for function in functions}, **named)
        # ExLlamaV3 starts a compile unless the module looks like a binary extension.
        origin = name + importlib.machinery.EXTENSION_SUFFIXES[0]
        self.__spec__ = importlib.machinery.ModuleSpec(name, object(), origin=origin)
        sys.modules[name] = self

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return mock.Mock(side_effect=NotImplementedError(f"{self.__name__}.{name} needs a GPU"))


@cache
def import_v2():
    Kernels("exllamav2_ext", count_match, *sampler_functions())
    importlib.import_module("exllamav2.generator")
    return sys.modules["exllamav2"]


@cache
def import_v3():
    os.environ["EXL3_FUSED_SAMPLER"] = "0"
    Kernels(
        "exllamav3_ext",
        generator_stage_decode,
        apply_logit_bitmask,
        partial_strings_match,
        count_match_tensor=count_match,
        exl3_moe_cpu_core_order=lambda: ([], 1),
        exl3_moe_cpu_set_memops=lambda *_: None,
    )
    importlib.import_module("torch.utils.cpp_extension")  # torch must not see the stand-in for Triton
    parts = ["", ".language", ".language.extra", ".language.extra.libdevice", ".runtime"]
    missing = [] if importlib.util.find_spec("triton") else [f"triton{part}" for part in parts]
    sys.modules.update({name: mock.MagicMock(__version__="3.6.0") for name in missing})
    try:
        importlib.import_module("exllamav3.architecture.architectures")
    finally:
        for name in missing:
            del sys.modules[name]
    return importlib.import_module("exllamav3")


def v2_tokenizer(folder):
    exllamav2 = import_v2()
    config = exllamav2.ExLlamaV2Config()
    config.model_dir = str(folder)
    config.prepare(no_tensors=True)
    return exllamav2.ExLlamaV2Tokenizer(config)


def v3_tokenizer(folder):
    exllamav3 = import_v3()
    return exllamav3.Tokenizer.from_config(exllamav3.Config.from_directory(str(folder)))


class ScriptedModel:
    """Stands in for either version's network: `score(last_token_id)` gives the next logits."""

    caps, loaded_tp, output_device = types.MappingProxyType({}), False, torch.device("cpu")

    def __init__(self, config, score):
        self.config, self.score = config, score

    def logits(self, ids):
        return torch.stack([torch.stack([self.score(token_id) for token_id in row]) for row in ids.tolist()]).half()


class V2Model(ScriptedModel):
    def forward_chunk(self, input_ids, preprocess_only=False, **_):
        return {} if preprocess_only else {"logits": self.logits(input_ids)}

    def forward(self, ids, cache, preprocess_only=False, **_):
        cache.current_seq_len += ids.shape[-1]
        return None if preprocess_only else self.logits(ids)


class V3Model(ScriptedModel):
    prefill = prefetch_tokens = staticmethod(lambda *_, **__: None)
    get_cache_layers = list

    def forward(self, input_ids, params):
        return self.logits(input_ids)


def v2_arguments(tokenizer, score):
    """For any of ExLlamaV2's generators."""
    import_v2().generator.dynamic.assert_paged_attn = lambda: None  # batches need paging, which asks for flash-attn
    cache = types.SimpleNamespace(
        max_seq_len=2048, batch_size=1, current_seq_len=0, all_tensors=list, copy_states=lambda *_: None
    )
    return {"model": V2Model(tokenizer.config, score), "cache": cache, "tokenizer": tokenizer}


def v3_arguments(tokenizer, score):
    cache = types.SimpleNamespace(max_num_tokens=4096, initialized=True, copy_page=lambda *_: None)
    model = V3Model(tokenizer.config, score)
    return {"model": model, "cache": cache, "tokenizer": tokenizer, "enable_defrag": False, "pipelined_prefill": False}


@contextlib.contextmanager
def no_cuda():
    """ExLlamaV3's generator pins memory and waits on streams."""

    def unpinned(function):
        return lambda *arguments, pin_memory=False, **options: function(*arguments, **options)

    with (
        mock.patch.multiple(torch, empty=unpinned(torch.empty), zeros=unpinned(torch.zeros)),
        mock.patch("torch.cuda.current_stream"),
        mock.patch("torch.cuda.synchronize"),
    ):
        yield


def run_jobs(generator, jobs):
    """Each job's token IDs and last event, from either version's dynamic generator."""
    generator.enqueue(list(jobs))
    ids, last = {job: [] for job in jobs}, {}
    while generator.num_remaining_jobs():
        for event in generator.iterate():
            last[event["job"]] = event
            ids[event["job"]] += event["token_ids"][0].tolist() if "token_ids" in event else []
    return [(ids[job], last[job]) for job in jobs]
