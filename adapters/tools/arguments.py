"""Work out how a template writes a call's arguments."""

import re

from vocabridge.errors import GrammarError
from vocabridge.readers.tool_calls.formats import Tags
from vocabridge.tools.alignment import between, common_end, common_start
from vocabridge.tools.probes import KEYS, NAMES, VALUES, Prober

ONE_ARGUMENT = {KEYS[0]: VALUES[0]}

_AS_JSON = re.compile(rf'\{{\s*"{KEYS[0]}"\s*:\s*"{VALUES[0]}"\s*\}}')
_SAMPLES = {
    "integer": (7531, "7531"),
    "number": (75.25, r"75\.25"),
    "boolean": (True, "[Tt]rue"),
    "null": (None, "null|None"),
    "array": ([7531], r"\[\s*7531\s*\]"),
    "object": ({KEYS[1]: 7531}, r"\{[^{}]*7531\s*\}"),
}


def derive_arguments(prober: Prober, one_call: str) -> tuple[Tags | None, re.Pattern[str]]:
    """None for a JSON object, and the pattern for where `ONE_ARGUMENT` stands in a rendering."""
    if _AS_JSON.search(one_call):
        return None, _AS_JSON
    two = prober.turn([(NAMES[0], dict(zip(KEYS, VALUES, strict=True)))]).rpartition(NAMES[0])[2]
    if not re.search(f"(?s){KEYS[0]}.*{VALUES[0]}.*{KEYS[1]}.*{VALUES[1]}", two):
        raise GrammarError("it does not write a call's arguments as they are given")
    # Between two arguments stands what closes one, as at the end, and what opens one, as at the start.
    gap, after_last = between(two, VALUES[0], KEYS[1]), two.partition(VALUES[1])[2]
    closed, rest_starts = common_start(gap, after_last)
    closing, gap = gap[:closed], gap[closed:]
    opened = common_end(two.partition(KEYS[0])[0], gap)[1]
    before = between(two, KEYS[0], VALUES[0])
    if not closing:
        raise GrammarError("nothing marks the end of an argument")

    written = {kind: _written(prober, value, after_last[rest_starts:]) for kind, (value, _) in _SAMPLES.items()}
    wrappers = {kind: _around(written[kind], pattern) for kind, (_, pattern) in _SAMPLES.items()}
    if not (usual := wrappers["integer"]):
        raise GrammarError("it does not write numbers as they are given")
    is_quoted = closing in ("'", '"')
    wrappers["string"] = usual if is_quoted else (before, closing)
    key = re.search(rf"""(["']?){KEYS[1]}""", written["object"])
    dialect = "python" if is_quoted else {'"': "json", "'": "python", "": "bare"}[key[1] if key else '"']
    listed = tuple((kind, *(pair or usual)) for kind, pair in wrappers.items())
    tags = Tags(gap[opened:], gap[:opened], listed, dialect, is_quoted, closing if dialect == "bare" else "")
    return tags, re.compile(re.escape(tags.opening + KEYS[0] + before + VALUES[0] + closing))


def _written(prober: Prober, value: object, rest_of_turn: str) -> str:
    """From after the key of an argument with this value, to its end."""
    text = prober.turn([(NAMES[0], {KEYS[0]: value})]).partition(KEYS[0])[2]
    return text[: common_end(text, rest_of_turn)[0]].rstrip()


def _around(text: str, pattern: str) -> tuple[str, str] | None:
    found = re.fullmatch(f"(?s)(.*)(?:{pattern})(.*)", text)
    return (found[1], found[2]) if found else None
