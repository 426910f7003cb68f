"""Write expressions as regexes in Rust's syntax."""

from vocabridge.tree.limits import spend
from vocabridge.tree.nodes import (
    EMPTY,
    NOTHING,
    Alt,
    Assertion,
    Chars,
    Node,
    Opaque,
    Repeat,
    Seq,
    Text,
    alt,
    repeat,
    seq,
)


def write_regex(expr: Node) -> str:
    """Text comes out as letters, digits and escapes only, so it is safe inside any grammar's delimiters."""
    spend(3)
    match expr:
        case Text():
            spend(len(expr.text) // 4)
            return "".join(_escape(ord(char)) for char in expr.text)
        case Chars():
            spend(len(expr.ranges))
            spans = (_escape(low) if low == high else f"{_escape(low)}-{_escape(high)}" for low, high in expr.ranges)
            return f"[{''.join(spans)}]"
        case Opaque() | Assertion():
            return expr.source
        case Seq():
            return "".join(map(write_regex, expr.items))
        case Alt():
            return f"(?:{'|'.join(map(write_regex, expr.items))})" if expr.items else r"[^\s\S]"
        case Repeat():
            return f"(?:{write_regex(expr.item)}){{{expr.least},{'' if expr.most is None else expr.most}}}"
    raise TypeError(f"a {type(expr).__name__} is not part of a regex")


def without_empty(expr: Node) -> Node:
    """The same texts, except for the empty one."""
    if expr.shortest:
        return expr
    match expr:
        case Alt():
            return alt(map(without_empty, expr.items))
        case Seq():
            # Halving keeps the result at n log n atoms.
            middle = len(expr.items) // 2
            head, tail = seq(*expr.items[:middle]), seq(*expr.items[middle:])
            return alt([seq(without_empty(head), tail), seq(_when_empty(head), without_empty(tail))])
        case Repeat():
            return repeat(without_empty(expr.item), 1, expr.most)
    return NOTHING


def _when_empty(expr: Node) -> Node:
    """The assertions that must hold where the expression matches empty text."""
    if expr.shortest:
        return NOTHING
    if isinstance(expr, Seq | Alt):
        parts = list(map(_when_empty, expr.items))
        return seq(*parts) if isinstance(expr, Seq) else alt(parts)
    if isinstance(expr, Repeat):
        return _when_empty(expr.item) if expr.least else EMPTY
    return expr


def _escape(code: int) -> str:
    return chr(code) if code < 128 and chr(code).isalnum() else f"\\x{{{code:x}}}"
