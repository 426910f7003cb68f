"""ExLlamaV2's own C++ sampler, built from the installed package. It needs no CUDA, though it includes the headers."""

import importlib.util
import os
import sys
from pathlib import Path
from unittest import mock

import torch
from downloads import built_once
from torch.utils import cpp_extension

FUNCTIONS = ["sample_basic", "apply_rep_penalty", "logit_filter_exclusive", "partial_strings_match"]
FUNCTIONS += ["fast_fill_cpu_ones_bool", "fast_fadd_cpu"]
SOURCES = ["ext_sampling", "cpp/generator", "cpp/sampling", "cpp/sampling_avx2", "cpp/profiling"]
CUDA_HEADERS = ["c10/cuda/CUDAGuard.h", "ATen/cuda/CUDAContext.h", "cuda_runtime.h", "cuda_fp16.h"]
NAME = "exllamav2_sampler"


def sampler_functions():
    folder = built_once(f"{NAME}-{sys.implementation.cache_tag}-{torch.__version__}", _build)
    spec = importlib.util.spec_from_file_location(NAME, folder / f"{NAME}.so")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return [getattr(module, name) for name in FUNCTIONS]


def _build(folder):
    source = Path(importlib.util.find_spec("exllamav2").origin).with_name("exllamav2_ext")
    for header in CUDA_HEADERS:
        (folder / header).parent.mkdir(parents=True, exist_ok=True)
        (folder / header).touch()
    # torch's headers take most of the time, so the two files that need them are compiled with the bindings.
    lines = [f'#include "{name}.cpp"' for name in SOURCES[:2]]
    lines += [f"PYBIND11_MODULE({NAME}, m) {{", *(f'm.def("{name}", &{name});' for name in FUNCTIONS), "}"]
    (folder / "bindings.cpp").write_text("\n".join(lines))
    files = [folder / "bindings.cpp", *(source / f"{name}.cpp" for name in SOURCES[2:])]
    with mock.patch.dict(
        os.environ, PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    ):  # for ninja
        cpp_extension.load(
            NAME, list(map(str, files)), ["-O1"], extra_include_paths=[str(folder), str(source)], build_directory=folder
        )
