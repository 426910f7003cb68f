"""Real tokenizers from inside packages, the same ones in other formats, and what tests ask of all of them."""

import importlib.resources
import json
from pathlib import Path

from downloads import built_once, unpacked
from models import llama_cpp_source

TEXTS = [
    "Hello, world! It's 1945.",
    '{"a":\t[1,  2]}\n\n',
    "Größe déjà Ελληνικά Привет עברית العربية हिन्दी ไทย 日本語の猫 한국어",
    "😀👍🏽 " + "-" * 70,
]


def gguf_file(name):
    return llama_cpp_source() / "models" / f"ggml-vocab-{name}.gguf"


def chat_template(name):
    return (llama_cpp_source() / "models" / "templates" / f"{name}.jinja").read_text(encoding="utf-8")


def mistral_file(name):
    return Path(str(importlib.resources.files("mistral_common") / "data" / name))


def llama_models_package():
    return unpacked("llama-models", "0.3.0")


def rank_file(family):
    return llama_models_package() / "llama_models" / family / "tokenizer.model"


def rwkv_package():
    return unpacked("rwkv", "0.8.32")


def save_configs(folder, **configs):
    for name, content in configs.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def llama_config(**values):
    """The least that both ExLlamas take as a model."""
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 1}
    return {"architectures": ["LlamaForCausalLM"], "model_type": "llama", "rms_norm_eps": 1e-5, **sizes, **values}


def llama3_folder():
    """Llama 3's rank file as a model folder, converted by transformers, with the GGUF's special tokens."""

    def convert(folder):
        from tokenizers import processors
        from transformers.convert_slow_tokenizer import TikTokenConverter

        model = llama(gguf_file("llama-bpe"))
        special = [model._model.token_get_text(i) for i in range(128000, 128256)]
        tokenizer = TikTokenConverter(str(rank_file("llama3")), extra_special_tokens=special).converted()
        tokenizer.post_processor = processors.TemplateProcessing(f"{special[0]} $A", None, [(special[0], 128000)])
        folder.mkdir()
        tokenizer.save(str(folder / "tokenizer.json"))
        save_configs(
            folder,
            config=llama_config(vocab_size=128256, bos_token_id=128000, eos_token_id=[128001, 128009]),
            tokenizer_config={
                "tokenizer_class": "PreTrainedTokenizerFast",
                "bos_token": special[0],
                "eos_token": special[1],
                "chat_template": chat_template("meta-llama-Llama-3.1-8B-Instruct"),
            },
        )

    return built_once("llama3-tokenizer", convert)


def llama(path, **options):
    import llama_cpp

    return llama_cpp.Llama(str(path), vocab_only=True, verbose=False, **options)


def essence(vocab):
    """What must not depend on the route by which a model was loaded."""
    rule = vocab.prompt_rule
    return vocab.tokens, vocab.special_ids, vocab.fallback_ids, set(vocab.eos_ids), vocab.size, rule.prefix, rule.suffix


def assert_round_trips(vocab, encode):
    for text in TEXTS:
        ids = encode(text)
        assert vocab.is_text[ids].all()
        assert b"".join(vocab[i] for i in ids).removeprefix(b" ") == text.encode()
