"""`vocabridge inspect`: what a vocabulary holds, and whether it is safe to use."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from vocabridge.cli.display import as_text, byte_ranges, labelled, quoted, some, token_entry
from vocabridge.errors import Error, GrammarError
from vocabridge.prompts import render_chat
from vocabridge.readers.tool_calls.formats import ARGUMENTS, END_MAYBE, ID, INDEX, MAYBE, NAME
from vocabridge.tools.templates import format_in
from vocabridge.vocab.table import TokenTable
from vocabridge.vocab.vocabulary import Vocabulary

# Unicode normalisation leaves these alone, so any change is a loss.
SAMPLES = {
    "English": "The quick brown fox isn't lazy.",
    "JSON": '{"key": [1, 2.5e-3, null], "path": "a\\\\b"}',
    "whitespace": "if x:\n\treturn  y\r\n",
    "accented Latin": "Größe, déjà vu, mañana, Łódź",
    "Greek": "Καλημέρα κόσμε",
    "Cyrillic": "Привет, мир",
    "Arabic": "مرحبا بالعالم",
    "Hebrew": "שלום עולם",
    "Devanagari": "नमस्ते दुनिया",
    "Thai": "สวัสดีชาวโลก",
    "Chinese": "你好世界。猫",
    "Japanese": "こんにちは、カタカナ",
    "Korean": "안녕하세요 세계",
    "emoji": "😀 🦙 👍🏽",
}
_EVERYDAY_BYTES = b"\t\n" + bytes(range(0x20, 0x7F))


def inspect(table: TokenTable, vocab: Vocabulary) -> dict[str, Any]:
    text_ids = defaultdict(list)
    for token_id in vocab.is_text.nonzero()[0].tolist():
        text_ids[vocab[token_id]].append(token_id)
    failures = [failure for name in SAMPLES if (failure := _round_trip_failure(table, vocab, name))]

    problems = []
    if needed := [byte for byte in _EVERYDAY_BYTES if bytes([byte]) not in text_ids]:
        problems.append(f"a grammar can reach a dead end, since no token is just {byte_ranges(needed)}")
    if failures:
        problems.append(f"text does not survive a round trip: {some([failure['sample'] for failure in failures])}")
    return {
        "safe": not problems,
        "problems": problems,
        "encoding": vocab.encoding,
        "tokens": len(vocab),
        "text_tokens": int(vocab.is_text.sum()),
        "special_tokens": len(vocab.special_ids),
        "logits": vocab.size,
        "eos": [
            {**token_entry(vocab, token_id), "origin": origin}
            for token_id, origin in zip(vocab.eos_ids, vocab.eos_origins, strict=True)
        ],
        "prompt": _prompt(table, vocab),
        "tool_calls": _tool_calls(table),
        "duplicates": [{**as_text(token), "ids": ids} for token, ids in text_ids.items() if len(ids) > 1],
        "special_in_json_string": [
            token_entry(vocab, token_id) for token_id in sorted(vocab.special_ids) if _fits_in_string(vocab[token_id])
        ],
        "unproducible_bytes": list(bytes(range(256)).translate(None, b"".join(text_ids))),
        "round_trip": {
            "method": "the tokenizer" if table.encode else "longest match",
            "samples": len(SAMPLES),
            "failures": failures,
        },
    }


def describe(report: dict[str, Any]) -> Iterator[str]:
    prompt, trip = report["prompt"], report["round_trip"]
    spare = report["logits"] - report["tokens"]
    width = f"{spare} are padding, never allowed" if spare > 0 else f"{-spare} tokens lie beyond, never generated"
    duplicates = [f"{quoted(group)} {group['ids']}" for group in report["duplicates"]]
    in_strings = list(map(labelled, report["special_in_json_string"]))
    rows = {
        "Encoding": [report["encoding"]],
        "Tokens": [f"{report['tokens']} ({report['text_tokens']} text, {report['special_tokens']} special)"],
        "Logits": [f"{report['logits']} ({width if spare else 'one for each token'})"],
        "EOS": [f"{labelled(eos)} from {eos['origin']}" for eos in report["eos"]],
        "BOS": [labelled(prompt["bos"]) if prompt["bos"] else "none"],
        "Prompts": [
            f"start with {some(list(map(labelled, prompt['prefix']))) or 'nothing added'}, "
            f"end with {some(list(map(labelled, prompt['suffix']))) or 'nothing added'} ({prompt['origin']})"
        ],
        "Chat template": [prompt["template"]],
        "Tool calls": [report["tool_calls"]],
        "Duplicate groups": [f"{len(duplicates)}: {some(duplicates)}" if duplicates else "none"],
        "Special in strings": [
            f"{len(in_strings)} would fit in a JSON string, and are kept out: {some(in_strings)}"
            if in_strings
            else "none"
        ],
        "Bytes in no token": [byte_ranges(report["unproducible_bytes"]) or "none"],
        "Round trip": [
            f"{trip['samples'] - len(trip['failures'])} of {trip['samples']} samples, split by {trip['method']}",
            *(f"{each['sample']}: {quoted(each['sent'])} gave {quoted(each['received'])}" for each in trip["failures"]),
        ],
        "Verdict": [f"UNSAFE: {problem}" for problem in report["problems"]] or ["safe to use"],
    }
    for label, lines in rows.items():
        yield from (f"{'' if i else label:20}{line}" for i, line in enumerate(lines))


def _prompt(table: TokenTable, vocab: Vocabulary) -> dict[str, Any]:
    rule = vocab.prompt_rule
    prefix, suffix = ([token_entry(vocab, i) for i in ids if table.holds(i)] for ids in (rule.prefix, rule.suffix))
    bos = token_entry(vocab, rule.bos_id) if rule.bos_id is not None and table.holds(rule.bos_id) else None
    doubles, template = None, "none"
    if table.templates:
        try:
            rendered = render_chat(table, [{"role": "user", "content": "Hello"}], add_generation_prompt=True)
        except Error as error:
            template = f"not checked: {error}"
        else:
            writes = bool(bos and bos["text"] and str(rendered).startswith(bos["text"]))
            doubles = writes and rule.bos_id in rule.prefix
            template = "writes BOS" if writes else "does not write BOS"
            template += ", which the tokenizer would double; encode_chat does not" * doubles
    return {
        "bos": bos,
        "prefix": prefix,
        "suffix": suffix,
        "origin": rule.origin,
        "template": template,
        "template_doubles_bos": doubles,
    }


def _tool_calls(table: TokenTable) -> str:
    try:
        found = format_in(table, None, {})[0]
    except GrammarError as error:
        return f"none: {ascii(str(error.__cause__))[1:-1]}" if table.templates else "none"
    calls = found.calls[0]
    call = calls.opening + calls.call + calls.closing
    for hole, name in (
        (NAME, "NAME"),
        (ID, "ID"),
        (INDEX, "0"),
        (ARGUMENTS, "ARGUMENTS"),
        (MAYBE, "("),
        (END_MAYBE, ")?"),
    ):
        call = call.replace(hole, name)
    notes = ["arguments in tags" if found.tags else "arguments in JSON"]
    notes.append("one call" if calls.between is None else "several calls")
    return f"{quoted(as_text(call.strip().encode()))}, with {' and '.join(notes)}"


def _fits_in_string(token: bytes) -> bool:
    try:
        json.loads(b'"' + token + b'"')
    except ValueError:
        return False
    return bool(token)


def _round_trip_failure(table: TokenTable, vocab: Vocabulary, name: str) -> dict[str, Any] | None:
    sent = SAMPLES[name].encode()
    ids = table.encode(SAMPLES[name]) if table.encode else vocab.spell(sent) or []
    received = b"".join(vocab[i] if i < vocab.size and vocab.is_text[i] else "\ufffd".encode() for i in ids)
    if received in (sent, b" " + sent):  # many tokenizers open a text with a space
        return None
    return {"sample": name, "sent": as_text(sent), "received": as_text(received)}
