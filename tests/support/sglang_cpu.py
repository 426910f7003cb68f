"""Import SGLang's real classes without a GPU. Its server has no CPU build, so only its files are fetched."""

import sys

import torch
from downloads import unpacked

# It imports torchvision, whose kernels are built for CUDA. Declaring two of them is enough for the import.
for name in "nms", "qnms":
    torch.library.define(f"torchvision::{name}", "(Tensor boxes, Tensor scores, float threshold) -> Tensor")
sys.path += [str(unpacked("sglang", "1.0.1")), str(unpacked("torchvision", "0.28.0"))]
