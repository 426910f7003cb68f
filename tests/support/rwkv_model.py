"""A tiny random RWKV-7, which the rwkv package runs on the CPU."""

import os

import torch

os.environ.update(RWKV_V7_ON="1", RWKV_JIT_ON="0")  # it reads these when it is imported

from rwkv.model import RWKV

WIDTH = 16
VECTORS = [f"att.{name}" for name in ("x_r", "x_w", "x_k", "x_v", "x_a", "x_g", "w0", "a0", "k_k", "k_a")] + ["ffn.x_k"]
VECTORS += [f"{norm}.{part}" for norm in ("ln0", "ln1", "ln2", "att.ln_x") for part in ("weight", "bias")]
MATRICES = [f"att.{name}{half}" for name in "wag" for half in (1, 2)] + ["ffn.key.weight", "ffn.value.weight"]
MATRICES += [f"att.{name}.weight" for name in ("receptance", "key", "value", "output")]


def tiny_rwkv(folder, vocab_size):
    shapes = {f"blocks.0.{name}": (WIDTH,) for name in VECTORS} | {
        f"blocks.0.{name}": (WIDTH, WIDTH) for name in MATRICES
    }
    shapes |= {"blocks.0.att.r_k": (2, WIDTH // 2), "ln_out.weight": (WIDTH,), "ln_out.bias": (WIDTH,)}
    shapes |= dict.fromkeys(["emb.weight", "head.weight"], (vocab_size, WIDTH))
    torch.manual_seed(0)
    torch.save({name: torch.randn(shape) / 4 for name, shape in shapes.items()}, folder / "rwkv.pth")
    return RWKV(str(folder / "rwkv"), "cpu fp32")
