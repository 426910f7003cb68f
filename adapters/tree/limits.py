"""Limits on grammars, which may come from a server's clients. docs/grammars.md lists them."""

import json
from contextvars import ContextVar
from typing import Any, Self

from vocabridge.errors import GrammarError

MAX_SOURCE = 4_000_000  # characters
MAX_SHORT_SOURCE = 250_000  # for Lark and regexes
MAX_CHOICES = 50_000
MAX_TOOLS = 2000
MAX_JSON_VALUES = 200_000  # in the text of a schema
MAX_NESTING = 64  # groups in a regex or a rule
MAX_JSON_NESTING = 127  # objects and arrays in the text of a schema
MAX_OPTIONAL_DEPTH = 100  # in generated JSON; any deeper, an object or array opens only if the schema requires it
MAX_REPEAT = 1_000_000
MAX_WHITESPACE = 1024
MAX_STEPS = 1_000_000  # for reading a grammar, and again for writing it for a backend; a step takes under 1 µs
MAX_STEPS_FOR_A_TOKEN = 200_000  # after which the automaton gives up on a text


def check(amount: float, limit: int, what: str) -> None:
    if amount > limit:
        raise GrammarError(f"{what} is past the limit of {limit:,}")


def load_json(text: str) -> Any:
    """Parse the text of a schema, which later code can then walk recursively."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise GrammarError(f"invalid JSON Schema: {error}") from error
    if len(text) <= MAX_JSON_VALUES and text.count("{") + text.count("[") <= MAX_JSON_NESTING:
        return value
    level, depth, count = [value], 0, 0
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        check(depth, MAX_JSON_NESTING, "the schema's nesting")
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
        count += len(level)
        check(count, MAX_JSON_VALUES, "the number of values in the schema")
    return value


class limited_work:
    """Count the steps that the enclosed code spends. Unlike a clock, this gives every machine the same verdict."""

    paid_for: frozenset[str] = frozenset()

    def __init__(self, steps: int = MAX_STEPS) -> None:
        self.limit = steps
        self.spent = 0

    def __enter__(self) -> Self:
        self._token = _work.set(self)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        _work.reset(self._token)
        if kind is RecursionError:
            raise GrammarError("the grammar's nesting is past the limit of Python's stack") from None


_work: ContextVar[limited_work | None] = ContextVar("work", default=None)


def spend(steps: int) -> None:
    """Count steps against the innermost `limited_work`, if there is one."""
    if work := _work.get():
        work.spent += steps
        if work.spent > work.limit:
            raise GrammarError(f"the grammar is too complex: it takes more than the limit of {work.limit:,} steps")


def spend_once(result: str, steps: int) -> None:
    """For a result that is cached. A grammar pays for it whether or not an earlier one did, but only once."""
    if (work := _work.get()) and result not in work.paid_for:
        work.paid_for |= {result}
        spend(steps)
