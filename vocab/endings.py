"""The spellings by which llama.cpp recognises control tokens, from its `llama_vocab::impl::load`."""

from collections.abc import Container

_ENDINGS = (
    *("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[EOS]", "<｜end▁of▁sentence｜>"),
    *("<|eot_id|>", "<|eom_id|>", "<|eot|>", "<EOT>", "_<EOT>", "[EOT]", "<|im_end|>", "<|ifm|im_end|>"),
    *("<|end|>", "<|return|>", "<|call|>", "<|calls|>", "<|flush|>", "[e~["),
    *("<end_of_turn>", "<end_of_utterance>", "<turn|>", "<|tool_response>"),
)
PLAMO_EOS = "<|plamo:eos|>"
_PLAIN_S_SIGNS = ("<|tool_response>", PLAMO_EOS, '<rfl:parameter name="')

# Each fill-in-the-middle role: its GGUF keys, and the spellings that are tried when they are absent.
FIM_ROLES = {
    ("fim_pre", "prefix"): (
        *("<|fim_prefix|>", "<fim-prefix>", "<fim_prefix>", "<｜fim▁begin｜>", "<PRE>", "▁<PRE>"),
        *("<|code_prefix|>", "<|prefix|>", "<|plamo:fim_prefix|>"),
    ),
    ("fim_suf", "suffix"): (
        *("<|fim_suffix|>", "<fim-suffix>", "<fim_suffix>", "<｜fim▁hole｜>", "<SUF>", "▁<SUF>"),
        *("<|code_suffix|>", "<|suffix|>", "<|plamo:fim_suffix|>"),
    ),
    ("fim_mid", "middle"): (
        *("<|fim_middle|>", "<fim-middle>", "<fim_middle>", "<｜fim▁end｜>", "<MID>", "▁<MID>"),
        *("<|code_middle|>", "<|middle|>", "<|plamo:fim_middle|>"),
    ),
    ("fim_pad",): ("<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]"),
    ("fim_rep",): ("<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"),
    ("fim_sep",): ("<|file_sep|>", "<|plamo:file_separator|>"),
}
FIM_ENDINGS = ("fim_pad", "fim_rep", "fim_sep")
FLINT_ENDINGS = ("<|user|>", "<|observation|>")

SPELLINGS = frozenset((*_ENDINGS, *_PLAIN_S_SIGNS, *FLINT_ENDINGS)).union(*FIM_ROLES.values())


def endings(present: Container[str]) -> list[str]:
    """Those of a vocabulary's spellings that end a generation, the likeliest primary EOS first."""
    return [spelling for spelling in _ENDINGS if spelling in present and spelling not in false_endings(present)]


def false_endings(present: Container[str]) -> list[str]:
    """Spellings that end a generation in most models, but not in this one."""
    calls = "<|call|>" in present or "<|calls|>" in present
    ends_one_message = calls and ("<|return|>" in present or "<|flush|>" in present)
    is_html_tag = any(sign in present for sign in _PLAIN_S_SIGNS)
    return ["<|end|>"] * ends_one_message + ["</s>"] * is_html_tag
