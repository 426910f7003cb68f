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

    def __init__(
        self, stop_ids: TokenIds = (), start_after: StartAfter = None, finish_within: int | None = None
    ) -> None:
        self._stop_ids = as_ids(stop_ids, "stop_ids")
        self._start_after, self._finish_within = start_after, finish_within

    def start(self, constraint: Constraint[T], prompt: Sequence[int] = (), stops: Iterable[int] = ()) -> Generation[T]:
        """`stops` are the tokens that the engine stops at. They count as EOS, or they could cut the text short."""
        if not isinstance(constraint, Constraint):
            raise UsageError(f"expected a Constraint, not a {type(constraint).__name__}")
        stop_ids = (*self._stop_ids, *(i for i in stops if 0 <= i < constraint.vocab.size))
        return Generation(constraint.matcher(stop_ids, self._start_after, prompt, self._finish_within))


class Hook(Generic[T]):
    """A hook that serves one sequence at a time. Its properties describe the latest one."""

    def __init__(
        self, constraint: Constraint[T], stop_ids: TokenIds, start_after: StartAfter, finish_within: int | None
    ) -> None:
        self.constraint = constraint
        self._options = Options(stop_ids, start_after, finish_within)
        self.generation = self._options.start(constraint)  # bad options raise here, not inside the engine

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.generation!r}>"

    @property
    def text(self) -> str:
        return self.generation.text

    @property
    def error(self) -> Error | None:
        """Why the sequence has no result: the hook had to end it, or the engine cut it off."""
        if self.generation.error or not self._has_engine_stopped():
            return self.generation.error
        ended = self.generation.fork()
        ended.close()
        return ended.error

    @property
    def was_shortened(self) -> bool:
        return self.generation.was_shortened

    def result(self) -> T:
        """The parsed value. Raises the error if the sequence failed, or `GenerationError` if it was cut off."""
        return self.generation.result()

    def partial(self) -> Any:
        """The value so far."""
        return self.generation.partial()

    def _has_engine_stopped(self) -> bool:
        return False


def is_over(job: Any) -> bool:
    """Whether an ExLlama job has left its generator."""
    generator = getattr(job, "generator", None)
    return generator is not None and job not in generator.active_jobs and job not in generator.pending_jobs


def shared_filter_error(previous_job: Any, job: Any) -> UsageError | None:
    """Two ExLlama jobs that ran through one filter at once would mix up their tokens."""
    generator = getattr(previous_job, "generator", None)
    if generator is None or previous_job is job or previous_job not in generator.active_jobs:
        return None
    return UsageError("this filter is in use by another job; give each running job its own")


def check_internals(engine: str, code: CodeType, *variables: str) -> None:
    """A hook that reads these with `running` must not go on, half blind, in a release that has renamed them."""
    if missing := [name for name in variables if name not in (*code.co_varnames, *code.co_cellvars)]:
        raise UsageError(
            f"this release of {engine} has no {missing} in {code.co_name}, which vocabridge's hook relies on; "
            "install a release that vocabridge's README lists"
        )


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
