"""The items that an array of unique items already has, as a trie of their text without whitespace.

A node is `TAKEN` if every way to finish an item from it gives one that the array has. So a text that keeps off
those nodes is never at a dead end. Adding an item copies its path and changes nothing, as states require.
"""

import json
import re
from collections.abc import Callable, Iterator

STOP = -1  # the edge for ending the item, which matters for a number: `1` can also go on to `12`
SPACES = b" \t\n\r"

_SPACE_OUTSIDE_STRINGS = re.compile(rb'("(?:[^"\\]|\\.)*")|\s+')
_OTHERWISE_SPELLABLE = re.compile(rb"\\u[dD][89abAB]..\\u....|\\u....|\\.|/|[\xc2-\xf4]")
_PLAIN_NUMBER = re.compile(rb"(-?[0-9]+)(?:\.([0-9]*?)0*)?")


class Trie:
    __slots__ = ("children", "is_in_string")

    def __init__(self, children: dict[int, "Trie"], is_in_string: bool = False) -> None:
        self.children, self.is_in_string = children, is_in_string


TAKEN, NOTHING_TAKEN = Trie({}), Trie({})

# Whether an item can go on from this text by any edge but these.
HasOtherEdge = Callable[[bytes, set[int]], bool]


def follow(node: Trie | None, text: bytes) -> Trie | None:
    """The node after some more text, or None once the text differs from every item."""
    for byte in text:
        if node is None or node is TAKEN:
            break
        if node.is_in_string or byte not in SPACES:
            node = node.children.get(byte)
    return node


def with_item(root: Trie, text: bytes, has_other_edge: HasOtherEdge) -> Trie:
    text = _SPACE_OUTSIDE_STRINGS.sub(rb"\1", text)
    for path in [[*text, STOP], *_other_spellings(text)]:
        root = _with_taken(root, path, has_other_edge)
    return root


def _other_spellings(text: bytes) -> Iterator[list[int]]:
    """The paths to close, so that a string or number cannot come again in disguise.

    Where one item has `é`, no later one with the same beginning may go on with an escape, and the reverse.
    """
    if number := _PLAIN_NUMBER.fullmatch(text):
        whole, places = number[1], number[2] or b""
        for count in range(len(places), 3):
            yield [*whole, *(b"." + places.ljust(count, b"0") if count else b""), STOP]
    for part in _OTHERWISE_SPELLABLE.finditer(text) if text.startswith(b'"') else ():
        yield from ([*text[: part.start()], *other] for other in _other_beginnings(part[0]))


def _other_beginnings(spelled: bytes) -> list[bytes]:
    if spelled in (b"/", b"\\/"):
        return [b"\\/" if spelled == b"/" else b"/"]
    if not spelled.startswith(b"\\u"):
        return [] if spelled in (b'\\"', b"\\\\") else [b"\\u"]
    char = json.loads(b'"%s"' % spelled)
    usual = json.dumps(char, ensure_ascii=False)[1:-1].encode()
    hex_letters = [at for at, byte in enumerate(spelled) if byte in b"abcdefABCDEF"]
    recased = [spelled[:at] + spelled[at : at + 1].swapcase() for at in hex_letters]
    return recased if usual.startswith(b"\\u") else [usual, *recased]


def _with_taken(root: Trie, path: list[int], has_other_edge: HasOtherEdge) -> Trie:
    nodes, is_in_string, is_escaped = [root], False, False
    for edge in path[:-1]:
        is_in_string ^= edge == ord('"') and not is_escaped
        is_escaped = edge == ord("\\") and not is_escaped
        nodes.append(nodes[-1].children.get(edge) or Trie({}, is_in_string))
    if TAKEN in nodes:
        return root
    child = TAKEN
    for length in reversed(range(len(path))):
        node = Trie({**nodes[length].children, path[length]: child}, nodes[length].is_in_string)
        if child is TAKEN:
            closed = {edge for edge, target in node.children.items() if target is TAKEN}
            closed.update(() if node.is_in_string else SPACES)
            node = node if has_other_edge(bytes(path[:length]), closed) else TAKEN
        child = node
    return child
