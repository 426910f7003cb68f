"""Find where a part of a grammar can end in a text, for cutting a finished text into its captures."""

from vocabridge.automaton.stacks import END
from vocabridge.automaton.states import Automaton
from vocabridge.automaton.steps import read_alone
from vocabridge.tree.limits import limited_work

_CHUNK = 64  # bytes; reading copies what is left of the text at each end that it finds


def possible_ends(automaton: Automaton, text: bytes, start: int) -> list[int]:
    """Each offset up to which the text from `start` is a complete match, in ascending order."""
    state = automaton.start
    ends = [start] if END in state else []
    while state and start < len(text):
        chunk = text[start : start + _CHUNK]
        start += len(chunk)
        with limited_work():
            state, remainders = read_alone(automaton, state, chunk)
        ends += sorted({start - len(remainder) for remainder in remainders if len(remainder) < len(chunk)})
    return ends
