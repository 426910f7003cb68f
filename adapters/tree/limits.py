"""Limits on grammars, which may come from a server's clients. docs/grammars.md lists them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from vocabridge.errors import GrammarError

MAX_SOURCE = 4_000_000  # characters
MAX_UNPARSED_SOURCE = 250_000  # for Lark and regexes, which llguidance reads with no bound on its work
MAX_CHOICES = 50_000
MAX_JSON_VALUES = 200_000  # in the text of a schema
MAX_NESTING = 64  # groups in a regex or a rule
MAX_JSON_NESTING = 127  # objects and arrays in the text of a schema; llguidance reads no deeper
MAX_REPEAT = 1_000_000
MAX_WHITESPACE = 1024
MAX_STEPS = 1_000_000  # for rewriting one grammar; a step takes under a microsecond

_steps_left: ContextVar[list[int]] = ContextVar("steps_left")


def check(amount: float, limit: int, what: str) -> None:
    if amount > limit:
        raise GrammarError(f"{what} is past the limit of {limit:,}")


def load_json(text: str) -> Any:
    """Parse the text of a schema, which later code can then walk recursively."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise GrammarError(f"invalid JSON Schema: {error}") from error
    level, depth, count = [value], 0, 0
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        check(depth, MAX_JSON_NESTING, "the schema's nesting")
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
        count += len(level)
        check(count, MAX_JSON_VALUES, "the number of values in the schema")
    return value


@contextmanager
def limited_work(steps: int = MAX_STEPS) -> Iterator[None]:
    """Count the steps that the enclosed code spends. Unlike a clock, this gives every machine the same verdict."""
    token = _steps_left.set([steps])
    try:
        yield
    except RecursionError:
        raise GrammarError("the grammar's nesting is past the limit of Python's stack") from None
    finally:
        _steps_left.reset(token)


def spend(steps: int) -> None:
    left = _steps_left.get()
    left[0] -= steps
    if left[0] < 0:
        raise GrammarError(f"the grammar is too complex: rewriting it is past the limit of {MAX_STEPS:,} steps")
