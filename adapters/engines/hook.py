"""What the engines' hooks have in common."""

import sys
from collections.abc import Iterable, Sequence
from types import CodeType, FrameType
from typing import Any, Generic

from vocabridge.constraint import Constraint
from vocabridge.decoding.markers import StartAfter
from vocabridge.engines.generation import Generation
from vocabridge.errors import Error, UsageError
from vocabridge.grammar import T
from vocabridge.vocab.vocabulary import TokenIds, as_ids


class Options:
    """A hook's settings for the sequences that it starts."""

    def __init__(self, stop_ids: TokenIds = (), start_after: StartAfter = None) -> None:
        self._stop_ids = as_ids(stop_ids, "stop_ids")
        self._start_after = start_after

    def start(self, constraint: Constraint[T], prompt: Sequence[int] = (), stops: Iterable[int] = ()) -> Generation[T]:
        """`stops` are the tokens that the engine stops at. They count as EOS, or they could cut the text short."""
        if not isinstance(constraint, Constraint):
            raise UsageError(f"expected a Constraint, not a {type(constraint).__name__}")
        stop_ids = (*self._stop_ids, *(i for i in stops if 0 <= i < constraint.vocab.size))
        return Generation(constraint.matcher(stop_ids, self._start_after, prompt))


class Hook(Generic[T]):
    """A hook that serves one sequence at a time. Its properties describe the latest one."""

    def __init__(self, constraint: Constraint[T], stop_ids: TokenIds, start_after: StartAfter) -> None:
        self.constraint = constraint
        self._options = Options(stop_ids, start_after)
        self.generation = self._options.start(constraint)  # bad options raise here, not inside the engine

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.generation!r}>"

    @property
    def text(self) -> str:
        return self.generation.text

    @property
    def error(self) -> Error | None:
        """Why the hook ended the sequence, if it had to."""
        return self.generation.error

    def result(self) -> T:
        """The parsed value. Raises the error if the sequence failed, or `GenerationError` if it was cut off."""
        return self.generation.result()

    def partial(self) -> Any:
        """The value so far."""
        return self.generation.partial()


def shared_filter_error(previous_job: Any, job: Any) -> UsageError | None:
    """Two ExLlama jobs that ran through one filter at once would mix up their tokens."""
    generator = getattr(previous_job, "generator", None)
    if generator is None or previous_job is job or previous_job not in generator.active_jobs:
        return None
    return UsageError("this filter is in use by another job; give each running job its own")


def running(code: CodeType) -> dict[str, Any] | None:
    """The local variables of the outermost call of `code` on the stack, if there is one.

    Some engines tell their hooks too little to be right, such as where one run ends and the next begins.
    """
    outermost = None
    frame: FrameType | None = sys._getframe(2)
    while frame:
        if frame.f_code is code:
            outermost = frame
        frame = frame.f_back
    return outermost.f_locals if outermost else None
