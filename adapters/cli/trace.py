"""`vocabridge trace`: follow a text through a grammar, and explain where it stops."""

from collections.abc import Iterator
from typing import Any

from vocabridge.cli.display import as_text, byte_ranges, labelled, quoted, some, token_entry
from vocabridge.constraint import Constraint
from vocabridge.errors import BackendError, TokenRejected, UsageError
from vocabridge.masks import allowed_ids
from vocabridge.matcher import Matcher
from vocabridge.vocab.table import TokenTable
from vocabridge.vocab.vocabulary import Vocabulary


def trace(constraint: Constraint, table: TokenTable, text: bytes) -> dict[str, Any]:
    vocab, matcher = constraint.vocab, constraint.matcher()
    steps, offset, refusal = [], 0, None
    for token_id in _tokenize(table, vocab, text):
        steps.append({**token_entry(vocab, token_id), "allowed": len(_allowed(matcher)), "accepted": True})
        try:
            matcher.accept_token(token_id)
        except TokenRejected as rejection:
            steps[-1]["accepted"] = False
            offset += _enter(matcher, token_id)
            refusal = {"token": rejection.position, "reason": rejection.reason, **_place(text, offset)}
            break
        offset += len(vocab[token_id])
    outcome = "refused" if refusal else "complete" if matcher.can_stop else "incomplete"
    return {
        "outcome": outcome,
        "backend": constraint.backend,
        "steps": steps,
        "refusal": refusal,
        "expected": _expected(matcher),
    }


def describe(report: dict[str, Any]) -> Iterator[str]:
    yield f"{'Step':>5} {'Allowed':>8} {'ID':>7}  Token"
    for number, step in enumerate(report["steps"]):
        yield f"{number:5} {step['allowed']:8} {step['id']:7}  {quoted(step)}" + "  <- refused" * (not step["accepted"])
    yield ""
    if report["outcome"] == "complete":
        yield "Complete: the text matches the grammar."
        return
    if refusal := report["refusal"]:
        yield (
            f"Refused at line {refusal['line']}, column {refusal['column']} (step {refusal['token']}), "
            f"before {quoted(refusal['rest'])}: {refusal['reason']}."
        )
    else:
        yield "Incomplete: the text fits so far, but the grammar needs more."
    expected = report["expected"]
    options = [
        quoted(expected["forced"]) if expected["forced"]["hex"] else byte_ranges(expected["bytes"]),
        some(list(map(labelled, expected["special"]))),
        "the end of the text" * expected["end"],
    ]
    after = f" after {quoted(refusal['partial'])}" if refusal and refusal["partial"]["hex"] else ""
    yield f"Expected{after}: " + (" or ".join(filter(None, options)) or "nothing that this vocabulary can write")


def _tokenize(table: TokenTable, vocab: Vocabulary, text: bytes) -> list[int]:
    """The tokenizer's own split, unless it changes the text, as an opening space or a normaliser does."""
    ids = table.encode(text.decode(errors="replace")) if table.encode else []
    if b"".join(map(vocab.__getitem__, ids)) == text:
        return ids
    if (spelled := vocab.spell(text)) is None:
        lacking = byte_ranges(byte for byte in sorted(set(text)) if vocab.text_id(bytes([byte])) is None)
        raise UsageError(f"this vocabulary cannot spell the text: it has no token for {lacking}")
    return spelled


def _allowed(matcher: Matcher) -> Any:
    try:
        return allowed_ids(matcher.mask())
    except BackendError:  # a dead end
        return allowed_ids(b"")


def _enter(matcher: Matcher, token_id: int) -> int:
    """Accept as much of a refused token as fits, byte by byte, and return how many bytes that is."""
    vocab = matcher.vocab
    token = b"" if token_id in vocab.special_ids else vocab[token_id]
    for count in range(len(token)):
        byte_id = vocab.text_id(token[count : count + 1])
        if byte_id is None or not matcher.validate([byte_id]):
            return count
        matcher.accept_token(byte_id)
    return len(token)


def _place(text: bytes, offset: int) -> dict[str, Any]:
    before = text[:offset].decode(errors="ignore")  # drops the start of a character that was cut
    rest = text.decode(errors="ignore")[len(before) :][:20]
    return {
        "byte": offset,
        "line": before.count("\n") + 1,
        "column": len(before) - before.rfind("\n"),
        "rest": as_text(rest.encode()),
        "partial": as_text(text[len(before.encode()) : offset]),
    }


def _expected(matcher: Matcher) -> dict[str, Any]:
    vocab, ids = matcher.vocab, _allowed(matcher).tolist()
    return {
        "bytes": sorted({vocab[i][0] for i in ids if vocab.is_text[i]}),
        "forced": as_text(b"".join(map(vocab.__getitem__, matcher.forced_tokens()))),
        "special": [
            token_entry(vocab, i) for i in ids if not (vocab.is_text[i] or (i in vocab.eos_ids and matcher.can_stop))
        ],
        "end": matcher.can_stop,
    }
