"""A vLLM worker with plain PyTorch in place of the CPU kernels that the CUDA wheel lacks."""

from itertools import pairwise

import torch
import triton.language as tl
from triton.runtime import interpreter
from vllm import _cpu_ops as ops
from vllm.v1.worker.cpu_worker import CPUWorker as Worker

__all__ = ["Worker"]


def store_keys_and_values(key, value, key_cache, value_cache, slots, *_, **__):
    block_size = key_cache.shape[2]
    rows = (slots[: len(key)] >= 0).nonzero()[:, 0]
    blocks, offsets = slots[rows] // block_size, slots[rows] % block_size
    key_cache[blocks, :, offsets] = key[rows]
    value_cache[blocks, :, offsets] = value[rows]


def attend(*, query, key_cache, value_cache, output, query_start_loc, seq_lens, scale, block_table, **_):
    spans = pairwise(query_start_loc.tolist())
    for blocks, (start, end), length in zip(block_table, spans, seq_lens.tolist(), strict=False):
        if start == end:
            continue
        used = blocks[: -(-length // key_cache.shape[2])].long()
        keys, values = (cache[used].transpose(0, 1).flatten(1, 2)[:, :length] for cache in (key_cache, value_cache))
        visible = torch.arange(length) <= torch.arange(length - (end - start), length)[:, None]
        output[start:end] = torch.nn.functional.scaled_dot_product_attention(
            query[start:end].transpose(0, 1), keys, values, visible, scale=scale, enable_gqa=True
        ).transpose(0, 1)


def with_bool_mask(operation, position):
    """Triton's interpreter turns `scalar_bool & block_bool` into integers, and then refuses them as a mask."""

    def call(*arguments):
        mask = interpreter.TensorHandle(arguments[position].data.astype(bool), tl.int1)
        return operation(*arguments[:position], mask, *arguments[position + 1 :])

    return call


builder = interpreter.InterpreterBuilder
builder.create_masked_load = with_bool_mask(builder.create_masked_load, 2)
builder.create_masked_store = with_bool_mask(builder.create_masked_store, 3)
ops.cpu_attn_get_scheduler_metadata = lambda **_: None
ops.cpu_attn_reshape_and_cache = store_keys_and_values
ops.cpu_attention_with_kv_cache = attend
torch.ops._C.init_cpu_memory_env = lambda nodes: None
