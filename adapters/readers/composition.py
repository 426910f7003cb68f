"""Read a composition. Its source is JSON, such as `{"kind": "repeat", "parts": [...], "least": 0, "most": 3}`."""

from collections.abc import Callable
from typing import Any

from vocabridge.errors import GrammarError
from vocabridge.readers.parts import Parts, free_text
from vocabridge.tree.composed import captured
from vocabridge.tree.limits import MAX_NESTING, MAX_REPEAT, check, spend
from vocabridge.tree.nodes import Node, Text, alt, repeat, seq

ReadLeaf = Callable[[dict[str, Any]], Node]


def read_composition(spec: Any, parts: Parts, read_leaf: ReadLeaf, depth: int = 0) -> Node:
    """Each direct part of a composition is captured under its index."""
    check(depth, MAX_NESTING, "the composition's nesting")
    spend(10)

    def inner(listed: list[Any]) -> list[Node]:
        return [captured(at, read_composition(each, parts, read_leaf, depth + 1)) for at, each in enumerate(listed)]

    match spec:
        case str():
            return seq(_valid(spec))
        case {"kind": "sequence", "parts": list(listed)}:
            return seq(*inner(listed))
        case {"kind": "one_of", "parts": list(listed)}:
            return alt(inner(listed))
        case {"kind": "repeat", "parts": [part], "least": int(least), "most": int() | None as most} if least >= 0:
            check(max(least, most or 0), MAX_REPEAT, "the count of a repeat")
            return repeat(inner([part])[0], least, most)
        case {"kind": "text", "until": list(until)} if all(isinstance(each, str) and each for each in until):
            return parts.once(("text", *until), lambda: free_text(alt(Text(_valid(each)) for each in until)))
        case {"kind": "token", "token": str(name) | int(name)}:
            return parts.token(name)
        case {"kind": str(), "source": str()}:
            return read_leaf(spec)
    raise GrammarError(f"invalid composition: {spec!r:.200} is no part of one")


def _valid(text: str) -> str:
    spend(len(text) // 4)
    try:
        text.encode()
    except UnicodeError as error:
        raise GrammarError(f"the text {text!r:.80} is not valid Unicode") from error
    return text
