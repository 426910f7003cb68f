"""Write nodes as regexes in Rust's syntax."""

from vocabridge.tree.limits import spend
from vocabridge.tree.nodes import (
    Alt,
    Chars,
    Node,
    Repeat,
    Seq,
    Text,
)


def write_regex(node: Node) -> str:
    """Text comes out as letters, digits and escapes only, so it is safe inside any grammar's delimiters."""
    spend(3)
    match node:
        case Text():
            spend(len(node.text) // 4)
            return "".join(_escape(ord(char)) for char in node.text)
        case Chars():
            spend(len(node.ranges))
            spans = (_escape(low) if low == high else f"{_escape(low)}-{_escape(high)}" for low, high in node.ranges)
            return f"[{''.join(spans)}]"
        case Seq():
            return "".join(map(write_regex, node.items))
        case Alt():
            return f"(?:{'|'.join(map(write_regex, node.items))})" if node.items else r"[^\s\S]"
        case Repeat():
            return f"(?:{write_regex(node.item)}){{{node.least},{'' if node.most is None else node.most}}}"
    raise TypeError(f"a {type(node).__name__} is not part of a regex")


def _escape(code: int) -> str:
    return chr(code) if code < 128 and chr(code).isalnum() else f"\\x{{{code:x}}}"
