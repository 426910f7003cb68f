"""tokenizers 1.0 saves a tokenizer.json of version "2.0", which earlier releases cannot open."""

from typing import Any

Step = dict[str, Any]


def as_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """Version 2 has taken byte-level and Metaspace out of the pre-tokenizer, and simplified the post-processor."""
    model, piece_step = document["model"], document.get("piece_normalizer") or {}
    steps = [_with_plain_patterns(document["pre_tokenizer"])] if document.get("pre_tokenizer") else []
    if piece_step.get("type") == "Metaspace":
        scheme = {"replacement": piece_step["replacement"], "prepend_scheme": piece_step["prepend"]}
        steps.insert(0, {"type": "Metaspace", "split": False, **scheme})
    normalizers = [_with_plain_patterns(document["normalizer"])] if document.get("normalizer") else []
    if piece_step.get("type") == "PrefixSpace":
        normalizers.append({"type": "Replace", "pattern": {"Regex": r"\A(?=[^ ])"}, "content": " "})
    if model.get("byte_level"):
        steps.append({"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False})
    return {
        "version": "1.0",
        "added_tokens": [
            token | {"special": token["special"] or bool(token.get("control"))} for token in document["added_tokens"]
        ],
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        "post_processor": _template(document.get("post_processor")),
        "decoder": _with_plain_patterns(document.get("decoder")),
        "padding": document.get("padding"),
        "model": model,
    }


def _with_plain_patterns(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_with_plain_patterns, value))
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("Regex"), dict):
        return {"Regex": value["Regex"]["pattern"]}
    defaults = {"behavior": "Isolated", "invert": False} if value.get("type") == "Split" else {}
    return defaults | {key: _with_plain_patterns(each) for key, each in value.items()}


def _template(processor: Step | None) -> Step | None:
    if not processor:
        return None
    parts, specials = [], {}
    for part in processor["single"]:
        if "ids" in part:
            name = str(part["ids"])
            specials[name] = {"id": name, "ids": part["ids"], "tokens": [""] * len(part["ids"])}
        parts.append(
            {"SpecialToken": {"id": name, "type_id": 0}} if "ids" in part else {"Sequence": {"id": "A", "type_id": 0}}
        )
    return {"type": "TemplateProcessing", "single": parts, "pair": parts, "special_tokens": specials}
