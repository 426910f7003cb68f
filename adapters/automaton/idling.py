"""Free text may end after any character, so reading it tries what follows at each. Most tokens can skip that."""

from vocabridge.automaton.heads import OneToken
from vocabridge.automaton.stacks import State
from vocabridge.automaton.states import Automaton
from vocabridge.automaton.steps import first_bytes
from vocabridge.tree import charsets
from vocabridge.tree.limits import limited_work
from vocabridge.tree.terms import Term

_BEYOND_ASCII = ((0x80, charsets.LAST),)


def inert_bytes(automaton: Automaton, state: State) -> bytes:
    """The bytes that leave a state as it is: its free text takes them, and nothing that may follow that does."""
    lexemes = automaton.lexemes
    if any(type(head) is OneToken and head.is_negated for head, _ in state):
        return b""
    with limited_work():
        texts = [thread for thread in state if isinstance(thread[0], Term) and thread[0].is_final]
        loops = [
            (thread, chars) for thread in texts for chars, rest in lexemes.edges(thread[0]).items() if rest is thread[0]
        ]
        renewed = {each for thread, _ in loops for each in (thread, *automaton.expand(thread[1]))}
        if not loops or renewed != set(state):
            return b""
        looping = {thread for thread, _ in loops}
        found = ~first_bytes(lexemes, [thread for thread in state if thread not in looping])
        for thread in looping:
            ranges = charsets.union(span for each, chars in loops if each == thread for span in chars.ranges)
            kept = 0 if charsets.subtract(_BEYOND_ASCII, ranges) else -1 << 0x80
            found &= kept | sum(1 << byte for byte in range(0x80) if charsets.contains(ranges, chr(byte)))
    return bytes([byte for byte in range(0x100) if found >> byte & 1])


def is_inert(token: bytes, inert: bytes) -> bool:
    return not token.translate(None, inert) and (token.isascii() or "\ufffd" not in token.decode(errors="replace"))
