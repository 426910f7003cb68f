"""How many schemas of a MaskBench folder each backend handles right.

    python scripts/run.py bench schemas FOLDER

A schema is handled right if it compiles, every valid instance is accepted, and no invalid one is.
"""

import argparse
import json
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from llguidance import LLMatcher

import vocabridge as vb
from vocabridge.backends.llguidance import engine_vocabulary

EOS = 256
BYTES = vb.Vocabulary([*(bytes([byte]) for byte in range(EOS)), b"</s>"], EOS)
OUTCOMES = ("right", "schema refused", "valid instance refused", "invalid instance accepted")

Accepts = Callable[[bytes], bool]


def through_vocabridge(backend: str, schema: Any) -> Accepts:
    matcher = vb.Constraint(vb.Grammar.json_schema(schema), BYTES, backend).matcher()
    return lambda text: matcher.validate([*text, EOS]) > len(text)


def bare_llguidance(schema: Any) -> Accepts:
    start = LLMatcher(engine_vocabulary(BYTES), json.dumps({"grammars": [{"json_schema": schema}]}), log_level=0)
    if start.is_error():
        raise vb.GrammarError(start.get_error())

    def accepts(text: bytes) -> bool:
        matcher = start.deep_copy()
        return matcher.try_consume_tokens(list(text)) == len(text) and matcher.is_accepting()

    return accepts


COMPILERS: dict[str, Callable[[Any], Accepts]] = {
    "default": partial(through_vocabridge, None),
    "kbnf": partial(through_vocabridge, "kbnf"),
    "llguidance": partial(through_vocabridge, "llguidance"),
    "bare llguidance": bare_llguidance,
}


def judge(compile_schema: Callable[[Any], Accepts], case: dict[str, Any]) -> tuple[str, str]:
    """The outcome, and the error if there was one."""
    try:
        accepts = compile_schema(case["schema"])
    except vb.GrammarError as error:
        return OUTCOMES[1], str(error)
    tests = case.get("tests", [])
    wrong = {t["valid"] for t in tests if accepts(json.dumps(t["data"], ensure_ascii=False).encode()) != t["valid"]}
    return OUTCOMES[3 if False in wrong else 2 if wrong else 0], ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="JSON files, each with a schema and its tests")
    parser.add_argument("--half", type=int, choices=(0, 1), help="every other file, from the first or the second")
    parser.add_argument("--verbose", action="store_true", help="name each schema that is not handled right")
    args = parser.parse_args()
    paths = sorted(args.folder.glob("*.json"))
    if not paths:
        parser.error(f"{args.folder} holds no JSON files")
    counts: Counter[tuple[str, str]] = Counter()
    for path in paths if args.half is None else paths[args.half :: 2]:
        case = json.loads(path.read_bytes())
        for name, compile_schema in COMPILERS.items():
            outcome, error = judge(compile_schema, case)
            counts[name, outcome] += 1
            if args.verbose and outcome != OUTCOMES[0]:
                print(f"{path.name}, {name}: {outcome} {error[:200]!r}", flush=True)
    print("| |", " | ".join(OUTCOMES), "|\n" + "|---" * (len(OUTCOMES) + 1) + "|")
    for name in COMPILERS:
        print(f"| {name} |", " | ".join(str(counts[name, outcome]) for outcome in OUTCOMES), "|")


if __name__ == "__main__":
    main()
