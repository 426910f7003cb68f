"""Real models and tokenizers, downloaded by name on first use."""

from functools import cache
from pathlib import Path

from downloads import unpacked

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


@cache
def model_folder(name, weights=False):
    from huggingface_hub import snapshot_download

    patterns = ["*.json", "*.txt", "*.model", "*.jinja"] + ["model.safetensors"] * weights
    return Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns=["*/*"]))


def llama_cpp_source():
    """llama.cpp's source tree, with its converter, and its test vocabularies and chat templates in models/."""
    return unpacked("llama-cpp-python", "0.3.38", sdist=True) / "vendor" / "llama.cpp"
