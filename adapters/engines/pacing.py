"""Whether drafts pay on this machine.

On a GPU a pass over ten tokens takes about as long as one over a single token. On a CPU it can take seven times as
long, and a short draft then loses time even if it is right. So each model's passes are timed.
"""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

_TRIAL_PASSES = 5  # before a length of draft is judged
_RETRY_AFTER = 50  # refusals, since texts and the machine's load change
_DECAY = 0.97  # of older passes' weight, at each new one


@dataclass
class _Record:
    seconds: float = 0
    tokens: float = 0
    passes: int = 0
    refusals: int = 0


class Pacing:
    def __init__(self) -> None:
        self._records: dict[int, _Record] = {}  # for no draft, 1 token, 2 to 3, 4 to 7, and so on

    def pays(self, length: int) -> bool:
        plain, drafted = self._record(0), self._record(length)
        if min(plain.passes, drafted.passes) < _TRIAL_PASSES:
            return True
        if drafted.seconds / drafted.tokens <= plain.seconds / plain.tokens:
            return True
        drafted.refusals += 1
        return drafted.refusals % _RETRY_AFTER == 0

    def note(self, length: int, tokens: int, seconds: float) -> None:
        """A pass with a draft of this length gave so many tokens."""
        record = self._record(length)
        record.seconds = record.seconds * _DECAY + seconds
        record.tokens = record.tokens * _DECAY + tokens
        record.passes += 1

    def _record(self, length: int) -> _Record:
        return self._records.setdefault(length.bit_length(), _Record())


_BY_MODEL: WeakKeyDictionary[Any, Pacing] = WeakKeyDictionary()


def pacing_of(model: Any) -> Pacing:
    return _BY_MODEL.setdefault(model, Pacing())
