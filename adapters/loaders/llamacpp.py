"""llama-cpp-python's models and tokenizers. Everything is asked of llama.cpp itself, so overrides count."""

import ctypes
import weakref
from typing import Any

import llama_cpp

from vocabridge.errors import VocabularyError
from vocabridge.vocab.formats import gguf
from vocabridge.vocab.prompt_rule import PromptRule
from vocabridge.vocab.table import TokenTable, read_once

_NOT_TEXT = llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN | llama_cpp.LLAMA_TOKEN_ATTR_CONTROL


def load(source: Any) -> TokenTable | None:
    model = getattr(source, "_model", source)  # a Llama or LlamaTokenizer
    if not hasattr(model, "path_model"):
        return None
    if model.model is None:
        raise VocabularyError(f"the llama.cpp model {model.path_model} has been closed")
    return read_once(_read, weakref.ref(model), None)  # the cache must not keep the weights alive


def _read(reference: Any) -> TokenTable:
    vocab, metadata = reference().vocab, reference().metadata()
    encoding = gguf.encoding_of(metadata)
    ids = range(llama_cpp.llama_vocab_n_tokens(vocab))
    attributes = [llama_cpp.llama_vocab_get_attr(vocab, i) for i in ids]

    def having(attribute: int) -> list[int]:
        return [i for i in ids if attributes[i] & attribute]

    byte_ids = having(llama_cpp.LLAMA_TOKEN_ATTR_BYTE)
    table = TokenTable(_pieces(vocab, ids), encoding, set(having(_NOT_TEXT)), set(byte_ids))
    for token_id in [i for i in ids if b"[UNK_BYTE_0x" in table.tokens[i]]:  # llama.cpp cannot decode these
        table.tokens[token_id] = llama_cpp.llama_vocab_get_text(vocab, token_id)
        table.special_ids.add(token_id)
    endings = [i for i in ids if llama_cpp.llama_vocab_is_eog(vocab, i)]
    bos, eos = llama_cpp.llama_vocab_bos(vocab), llama_cpp.llama_vocab_eos(vocab)
    table.add_eos([eos] * (eos in endings), "llama.cpp's EOS")
    table.add_eos(endings, "llama.cpp's end-of-generation set")
    table.prompt_rule = PromptRule(
        bos if bos >= 0 else None,
        (bos,) * (bos >= 0 and llama_cpp.llama_vocab_get_add_bos(vocab)),
        (eos,) * (eos >= 0 and llama_cpp.llama_vocab_get_add_eos(vocab)),
        "llama.cpp",
    )
    table.encode = lambda text: reference().tokenize(text.encode(), add_bos=False, special=True)
    return gguf.complete(table, metadata, having(llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED))


def _pieces(vocab: Any, ids: range) -> list[bytes]:
    """`Llama.detokenize` would drop every token over 32 bytes."""
    buffer = ctypes.create_string_buffer(64)
    pieces = []
    for token_id in ids:
        while (length := llama_cpp.llama_token_to_piece(vocab, token_id, buffer, len(buffer), 0, True)) < 0:
            buffer = ctypes.create_string_buffer(-length)
        pieces.append(buffer.raw[:length])
    return pieces
