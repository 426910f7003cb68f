"""The characters that a vocabulary's tokens have, numbered in order so that they fit into small integers."""

import re
from bisect import bisect_left

import numpy as np
from numpy.typing import NDArray

from vocabridge.automaton.lexemes import completions
from vocabridge.tree import charsets
from vocabridge.tree.limits import spend
from vocabridge.tree.terms import CharSet

_UNFINISHED = re.compile(rb"[\xc2-\xf4][\x80-\xbf]{0,2}\Z")
_SEPARATOR = b"\xff"  # no character's UTF-8 has it


class Spelled:
    """The code points of all tokens in one array, with where each token starts and how many it has.

    The bytes of a character that a token leaves unfinished count as one, with a code past Unicode's last.
    `unfinished` has the range of codes that each such character could turn out to have.
    """

    def __init__(self, tokens: list[bytes]) -> None:
        self.codes, ends = _decoded(tokens)
        self.lengths = np.diff(ends, prepend=-1) - 1
        self.starts = ends - self.lengths
        spans = {}
        last_codes = self.codes[ends - 1]
        for index in np.flatnonzero((last_codes >= 0xDC80) & (last_codes <= 0xDCFF)).tolist():
            ending = _UNFINISHED.search(tokens[index])
            if ending and (ranges := completions(ending[0])):
                self.lengths[index] -= len(ending[0]) - 1
                spans[index] = ranges[0]
        self.lasts = self.starts + self.lengths - 1
        self.unfinished = sorted(set(spans.values()))
        codes = {span: code for code, span in enumerate(self.unfinished, charsets.LAST + 1)}
        self.codes[self.lasts[list(spans)]] = [codes[span] for span in spans.values()]


class Alphabet:
    """An unfinished character is in every set that could complete it. `blank` is a number that is in no set."""

    def __init__(self, spelled: Spelled) -> None:
        is_present = np.zeros(charsets.LAST + 1 + len(spelled.unfinished), bool)
        is_present[spelled.codes] = True
        self._present = np.flatnonzero(is_present)
        self._whole = self._present[self._present <= charsets.LAST]
        self._ascii: list[int] = self._present[self._present < 0x80].tolist()
        self._unfinished = np.array(spelled.unfinished, np.intp).reshape(-1, 2)
        self.blank = len(self._present)

    def numbers(self, codes: NDArray[np.int32]) -> NDArray[np.unsignedinteger]:
        by_code = np.zeros(self._present.max(initial=0) + 1, np.min_scalar_type(self.blank))
        by_code[self._present] = np.arange(self.blank)
        return by_code.take(codes)

    def bounds(self, chars: CharSet) -> tuple[int, ...]:
        """A number is in the set if an odd count of these come up to it."""
        if chars.bounds[-1] <= 0x80:
            return tuple([bisect_left(self._ascii, bound) for bound in chars.bounds])
        spend(100)
        bounds = np.array(chars.bounds)
        lows, highs = bounds.searchsorted(self._unfinished.T, "right")
        in_alphabet = self._whole.searchsorted(bounds)
        may_complete = np.concatenate([[False], (lows % 2 == 1) | (lows != highs), [False]])
        changes = np.concatenate([in_alphabet, len(self._whole) + np.flatnonzero(np.diff(may_complete))])
        numbers, counts = np.unique(changes, return_counts=True)
        return tuple(numbers[counts % 2 == 1].tolist())


def _decoded(tokens: list[bytes]) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """Decode in one call, with a separator after each token. Give the codes, and where those separators are."""
    joined = _SEPARATOR.join([*tokens, b""])
    codes = np.array([joined.decode(errors="surrogateescape")]).view(np.int32)
    # A token may hold that byte too. Either way it gives one code, so the two lists of places are in step.
    in_bytes = np.flatnonzero(np.frombuffer(joined, np.uint8) == ord(_SEPARATOR))
    in_codes = np.flatnonzero(codes == ord(_SEPARATOR.decode(errors="surrogateescape")))
    ends = np.cumsum(np.fromiter(map(len, tokens), np.intp, len(tokens)) + 1) - 1
    return codes, in_codes[in_bytes.searchsorted(ends)]
