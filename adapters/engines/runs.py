"""What each engine's `generate` has in common: its arguments, and the loop that verifies drafts.

With the draft `b c` after the token `a`, one forward pass gives the logits after all three. Each position is then
sampled as usual, for as long as the samples agree with the draft. So a draft changes the number of passes, and never
what is sampled.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from vocabridge.constraint import Constraint
from vocabridge.engines.generation import Generation
from vocabridge.engines.pacing import pacing_of
from vocabridge.errors import UsageError
from vocabridge.grammar import Grammar
from vocabridge.prompts import encode_chat, encode_prompt
from vocabridge.vocab.vocabulary import as_ids

Prompt = str | list[int] | list[dict[str, Any]]
OnToken = Callable[[Generation], object]

MAX_DRAFT = 15  # tokens


class Steps(Protocol):
    """A model in the middle of one sequence."""

    model: Any
    is_stopped: bool

    @property
    def can_go_back(self) -> bool:
        """Whether the next pass may read a draft."""

    def forward(self, draft: Sequence[int]) -> None:
        """Read the prompt or the last sampled token, and then the draft."""

    def sample(self, index: int) -> int:
        """The token after so many of the draft's."""

    def go_back(self, count: int) -> None:
        """Forget the last tokens that were read."""


def run_to_the_end(generation: Generation, steps: Steps, limit: int, may_draft: bool, on_token: OnToken | None) -> None:
    def take(token_id: int) -> bool:
        generation.feed(token_id)
        if on_token:
            on_token(generation)
        if generation.has_ended or steps.is_stopped or generation.length == limit:
            return False
        return take(generation.matcher.eos_ids[0]) if generation.must_end else True  # which needs no pass

    pacing, goes_on = pacing_of(steps.model), True
    while goes_on:
        room = min(MAX_DRAFT, limit - generation.length - 1)
        draft = generation.draft(room) if may_draft and steps.can_go_back else []
        draft = draft if pacing.pays(len(draft)) else []
        start = time.perf_counter()
        steps.forward(draft)
        generation.passes += 1
        generation.shared_mask()  # a GPU is still busy with the pass
        for index, guess in enumerate([*draft, None]):
            token_id = steps.sample(index)
            goes_on = take(token_id)
            if token_id != guess or not goes_on:
                break
        steps.go_back(len(draft) - index)
        if generation.passes > 1:  # the first also reads the prompt
            pacing.note(len(draft), index + 1, time.perf_counter() - start)
    generation.close()


def as_constraint(wanted: Any, tokenizer: Any) -> Constraint:
    if isinstance(wanted, Constraint):
        return wanted
    return Constraint(wanted if isinstance(wanted, Grammar) else Grammar.json_schema(wanted), tokenizer)


def prompt_ids(tokenizer: Any, prompt: Any) -> list[int]:
    if isinstance(prompt, str):
        ids = encode_prompt(tokenizer, prompt)
    elif isinstance(prompt, Sequence) and prompt and isinstance(prompt[0], Mapping):
        ids = encode_chat(tokenizer, prompt)
    else:
        as_ids(prompt, "a prompt that is no text and no list of messages")
        ids = list(map(int, prompt))
    if not ids:
        raise UsageError("nothing to generate from: the prompt has no tokens")
    return ids


def token_limits(max_tokens: int | None, finish_within: int | None, room: int) -> tuple[int, int | None]:
    """How many tokens may come, and the budget. No text can finish in more than there is room for."""
    given = [count for count in (max_tokens, finish_within) if count is not None]
    if not all(type(count) is int for count in given) or (limit := min([room, *given])) <= 0:
        raise UsageError(
            f"nothing to generate: the context has room for {room} tokens, {max_tokens=}, {finish_within=}"
        )
    return limit, None if finish_within is None else limit
