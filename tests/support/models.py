"""Real models and tokenizers, downloaded by name on first use."""

from functools import cache
from pathlib import Path

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


@cache
def model_folder(name, weights=False):
    from huggingface_hub import snapshot_download

    patterns = ["*.json", "*.txt", "*.model", "*.jinja"] + ["model.safetensors"] * weights
    return Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns=["*/*"]))
