"""mlx-lm's `TokenizerWrapper`, which has a transformers tokenizer inside and its own EOS set."""

from typing import Any

from vocabridge.loaders import load_table
from vocabridge.vocab.configs import ModelSettings, with_settings
from vocabridge.vocab.table import TokenTable


def load(source: Any) -> TokenTable | None:
    if not hasattr(source, "eos_token_ids"):
        return None
    settings = ModelSettings.parse({"eos_token_id": sorted(source.eos_token_ids)}, "mlx-lm's tokenizer")
    return with_settings(load_table(source._tokenizer), settings)
