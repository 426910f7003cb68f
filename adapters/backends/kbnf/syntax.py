"""KBNF's notation."""

import json


def quote(text: str) -> str:
    """Any text as a KBNF string, which shares JSON's escapes except for surrogate pairs."""
    return json.dumps(text, ensure_ascii=False)


NEVER = "#" + quote(r"[^\s\S]")  # a terminal that nothing matches
