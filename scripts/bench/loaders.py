"""Time vocabulary loading beside llama.cpp, Formatron and llguidance. Needs the test environment.

Arguments pick some of the tables: gguf, peers, sources, prompts, scaling, start-up.
"""

import gc
import logging
import os
import platform
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests" / "support"))

import exllama_cpu
import gguf
import llama_cpp
import llguidance.hf
import sentencepiece
import tokenizers
import transformers
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer
from models import SMOLLM2
from tokenizer_files import gguf_file, llama, llama3_folder, mistral_file, rank_file, rwkv_package

import vocabridge as vb
import vocabridge.formatron  # makes Formatron's own imports work
from vocabridge.backends import kbnf
from vocabridge.backends import llguidance as llguidance_backend
from vocabridge.vocab.formats.gguf_header import read_metadata

ROUNDS = 5


def forget():
    """Empty vocabridge's caches, so that the next load is cold."""
    vb.set_cache_size()
    gc.collect()


def best(*functions, prepare=forget):
    """Each function's best time in milliseconds. They take turns, so a busy machine slows them alike."""
    times = [[] for _ in functions]
    for _ in range(ROUNDS):
        for function, record in zip(functions, times, strict=True):
            prepare()
            start = time.perf_counter()
            result = function()
            record.append((time.perf_counter() - start) * 1000)
            del result  # freeing it is not timed
    return [min(record) for record in times]


def table(*headings):
    print("\n| " + " | ".join(headings) + " |\n" + "|---" * len(headings) + "|")


def row(*cells):
    print("| " + " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |")


def against_llama_cpp():
    def llama_cpp_load(path):
        parameters = llama_cpp.llama_model_default_params()
        parameters.vocab_only = True
        return llama_cpp._internals.LlamaModel(path_model=str(path), params=parameters, verbose=False)

    table("GGUF", "Tokens", "File ms", "llama.cpp ms", "Speed-up", "Live model ms", "Again ms")
    for name in ("llama-spm", "llama-bpe", "gemma-4"):
        path = gguf_file(name)
        load = partial(vb.load_vocabulary, path)
        ours, theirs, live = best(load, partial(llama_cpp_load, path), partial(vb.load_vocabulary, llama(path)))
        row(name, len(load()), ours, theirs, theirs / ours, live, *best(load, prepare=load))


def scaled_gguf(path, copies):
    """Gemma's tokens and merges several times over, each copy with a suffix that keeps it distinct."""
    keys = [f"tokenizer.ggml.{name}" for name in ("tokens", "merges", "token_type")]
    with gguf_file("gemma-4").open("rb") as file:
        tokens, merges, kinds = map(read_metadata(file, keys).get, keys)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("gemma4")
    writer.add_eos_token_id(1)
    writer.add_token_list(tokens + [token + b"%d" % copy for copy in range(1, copies) for token in tokens])
    writer.add_token_types(kinds.tolist() + [int(gguf.TokenType.NORMAL)] * len(tokens) * (copies - 1))
    writer.add_token_merges(merges * copies)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def scaling():
    table("Tokens", "ms", "µs a token", "Peak MB", "Bytes a token")
    with tempfile.TemporaryDirectory() as folder:
        for copies in (1, 3, 10):
            load = partial(vb.load_vocabulary, scaled_gguf(Path(folder, "scaled.gguf"), copies))
            [milliseconds] = best(load)
            forget()
            tracemalloc.start()
            count = len(load())
            _, peak = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            row(count, milliseconds, milliseconds * 1000 / count, peak / 1e6, peak // count)


def against_peers():
    from formatron.integrations.transformers import create_engine_vocabulary

    logging.getLogger("kbnf").setLevel(logging.ERROR)  # Formatron's loader warns of absent bytes in every round

    def to_backend(backend, tokenizer):
        return backend.engine_vocabulary(vb.load_vocabulary(tokenizer))

    def to_first_mask(tokenizer):
        return vb.Constraint(vb.Grammar.json_schema({"type": "object"}), tokenizer).matcher().mask()

    headings = ["To kbnf ms", "Formatron ms", "Speed-up", "To llguidance ms", "Its own ms", "Speed-up"]
    table("Tokenizer", "Load ms", *headings, "To the first mask ms", "Speed-up")
    for name, source in {"gpt2": "gpt2", "SmolLM2": SMOLLM2, "Llama 3": llama3_folder()}.items():
        tokenizer = transformers.AutoTokenizer.from_pretrained(source)
        functions = (
            vb.load_vocabulary,
            partial(to_backend, kbnf),
            create_engine_vocabulary,
            partial(to_backend, llguidance_backend),
            llguidance.hf.from_tokenizer,
            to_first_mask,
        )
        load, to_kbnf, formatron, to_llg, llg, first = best(*(partial(function, tokenizer) for function in functions))
        row(name, load, to_kbnf, formatron, formatron / to_kbnf, to_llg, llg, llg / to_llg, first, llg / first)


def sources():
    folder, model_file, tekken = llama3_folder(), mistral_file("tokenizer.model.v1"), mistral_file("tekken_240718.json")
    named = {
        "A folder with tokenizer.json": folder,
        "A SentencePiece file": model_file,
        "A tekken file": tekken,
        "A tiktoken rank file": rank_file("llama3"),
        "An RWKV file": next(rwkv_package().rglob("rwkv_vocab*.txt")),
        "A tokenizers object": tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")),
        "A SentencePiece processor": sentencepiece.SentencePieceProcessor(str(model_file)),
        "A mistral-common tokenizer": MistralTokenizer.from_file(tekken),
        "An ExLlamaV2 tokenizer": exllama_cpu.v2_tokenizer(folder),
        "An ExLlamaV3 tokenizer": exllama_cpu.v3_tokenizer(folder),
    }
    table("Source", "Tokens", "ms", "Again ms")
    for name, source in named.items():
        load = partial(vb.load_vocabulary, source, eos_ids=0)
        row(name, len(load()), *best(load), *best(load, prepare=load))


def prompts():
    table("Tokenizer", "Prompt tokens", "encode_chat ms", "apply_chat_template ms")
    for name, source in {"SmolLM2": SMOLLM2, "Llama 3": llama3_folder()}.items():
        tokenizer = transformers.AutoTokenizer.from_pretrained(source)
        for repeats in (1, 1000):
            messages = [{"role": "user", "content": "Name three rivers in France. " * repeats}]
            ours = partial(vb.encode_chat, tokenizer, messages)
            theirs = partial(tokenizer.apply_chat_template, messages, add_generation_prompt=True)
            row(name, len(ours()), *best(ours, theirs, prepare=ours))


def start_up():
    commands = {
        "import numpy": ["-c", "import numpy"],
        "import vocabridge": ["-c", "import vocabridge"],
        "vocabridge --help": ["-m", "vocabridge", "--help"],
        "vocabridge inspect (llama-spm)": ["-m", "vocabridge", "inspect", gguf_file("llama-spm")],
    }
    table("Process", "ms")
    runs = (partial(subprocess.check_output, [sys.executable, *arguments]) for arguments in commands.values())
    for name, milliseconds in zip(commands, best(*runs), strict=True):
        row(name, milliseconds)


if __name__ == "__main__":
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}; best of {ROUNDS}")
    benchmarks = {"gguf": against_llama_cpp, "peers": against_peers, "sources": sources, "prompts": prompts}
    benchmarks |= {"scaling": scaling, "start-up": start_up}
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
