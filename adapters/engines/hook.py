"""What the engines' hooks have in common."""

import sys
from collections.abc import Iterable, MutableMapping, Sequence
from types import CodeType, FrameType
from typing import Any
from weakref import ref

from vocabridge.constraint import Constraint
from vocabridge.decoding.markers import StartAfter
from vocabridge.engines.generation import Generation
from vocabridge.errors import Error, UsageError
from vocabridge.vocab.vocabulary import TokenIds, as_ids


class Options:
    """A hook's settings for the sequences that it starts."""

    def __init__(
        self, stop_ids: TokenIds = (), start_after: StartAfter = None, finish_within: int | None = None
    ) -> None:
        self._stop_ids = as_ids(stop_ids, "stop_ids")
        self._start_after, self._finish_within = start_after, finish_within

    def start[T](
        self, constraint: Constraint[T], prompt: Sequence[int] = (), stops: Iterable[int] = ()
    ) -> Generation[T]:
        """`stops` are the tokens that the engine stops at. They count as EOS, or they could cut the text short."""
        if not isinstance(constraint, Constraint):
            raise UsageError(f"expected a Constraint, not a {type(constraint).__name__}")
        stop_ids = (*self._stop_ids, *(i for i in stops if 0 <= i < constraint.vocab.size))
        return Generation(constraint.matcher(stop_ids, self._start_after, prompt, self._finish_within))

    def start_or_fail[T](
        self, constraint: Constraint[T], prompt: Sequence[int] = (), stops: Iterable[int] = ()
    ) -> Generation[T]:
        """For use inside an engine. The prompt or the stops may rule out the budget, which ends this sequence alone."""
        try:
            return self.start(constraint, prompt, stops)
        except Error as error:
            return self.failed(constraint, error)

    def failed[T](self, constraint: Constraint[T], error: Error) -> Generation[T]:
        generation = Generation(constraint.matcher(self._stop_ids))
        generation.fail(error)
        return generation

    def check[T](self, constraint: Constraint[T]) -> Generation[T]:
        """Raise for options that no prompt could make right, and give a sequence that has not begun."""
        Options(self._stop_ids, None, self._finish_within).start(constraint)  # a prompt may end with the marker
        return Options(self._stop_ids, self._start_after).start(constraint)


class Run:
    """One call of an engine's function. Only that call's variables hold it, so it is freed when the call ends."""

    @staticmethod
    def of(call: MutableMapping[str, Any]) -> "Run":
        run: Run = call.setdefault("vocabridge_run", Run())
        return run


class Hook[T = Any]:
    """A hook that serves one sequence at a time. Its properties describe the latest one."""

    def __init__(
        self, constraint: Constraint[T], stop_ids: TokenIds, start_after: StartAfter, finish_within: int | None
    ) -> None:
        self.constraint = constraint
        self._options = Options(stop_ids, start_after, finish_within)
        self.generation = self._options.check(constraint)
        self._run: ref[Run] | None = None  # for an engine that has no other way to show that it has stopped

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.generation!r}>"

    @property
    def text(self) -> str:
        return self._outcome().text

    @property
    def error(self) -> Error | None:
        """Why the sequence has no result: the hook had to end it, or the engine cut it off."""
        return self._outcome().error

    @property
    def was_shortened(self) -> bool:
        return self._outcome().was_shortened

    def result(self) -> T:
        """The parsed value. Raises the error if the sequence failed, or `GenerationError` if it was cut off."""
        return self._outcome().result()

    def partial(self) -> Any:
        """The value so far."""
        return self._outcome().partial()

    def _outcome(self) -> Generation[T]:
        if not self._has_engine_stopped():
            return self.generation
        ended = self.generation.fork()
        for token_id in self._unreported_tokens():
            ended.feed(token_id)
        ended.close()
        return ended

    def _has_engine_stopped(self) -> bool:
        return self._run is not None and self._run() is None

    def _unreported_tokens(self) -> Sequence[int]:
        return ()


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


def running(code: CodeType) -> MutableMapping[str, Any] | None:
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
