"""A generation, as the grammar that vLLM's structured outputs expect."""

import logging
from collections.abc import Callable
from typing import Any

from vllm.v1.structured_output.backend_types import StructuredOutputGrammar

from vocabridge.engines.generation import Generation
from vocabridge.engines.vllm import NO_SCHEDULER
from vocabridge.errors import BackendError
from vocabridge.masks import either, with_tokens

logger = logging.getLogger(__name__)

_PROBE = 3  # tokens


class _Grammar(StructuredOutputGrammar):  # type: ignore[misc]
    def validate_tokens(self, tokens: list[int]) -> list[int]:
        count = 0
        while count < len(tokens) and self.accept_tokens("draft", [tokens[count]]):
            count += 1
        self.rollback(count)
        return tokens[:count]

    def is_terminated(self) -> bool:
        return False  # vLLM lifts the mask from a terminated grammar, and `ignore_eos` would then run free


class Grammar(_Grammar):
    """Never raises, which would kill the engine. After a failure it forces an EOS and refuses it, and vLLM
    ends a request with an error when its grammar refuses a sampled token."""

    def __init__(self, generation: Generation, on_finish: Callable[[Generation], None] | None = None) -> None:
        self.generation, self._on_finish = generation, on_finish

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        for token_id in tokens:
            self.generation.feed(token_id)
        error = self.generation.error
        if isinstance(error, BackendError):
            logger.error("request %s: %s", request_id, error)
        if error:
            self.generation.rollback(len(tokens))
        elif self._on_finish and self.generation.has_ended:
            self._on_finish(self.generation)
        return error is None

    def rollback(self, num_tokens: int) -> None:
        self.generation.rollback(num_tokens)

    def fill_bitmask(self, bitmask: Any, batch_index: int) -> None:
        self.generation.shared_mask().copy_to(bitmask.numpy()[batch_index])

    def reset(self) -> None:
        self.rollback(self.generation.length)


class Spliced(_Grammar):
    """vLLM's own grammar for a turn, with ours in the place that it gave to the guard.

    For gpt-oss that is `analysis … <|channel|>final<|message|> GUARD`, and with strict tools `a call | GUARD`.
    From that place on, each of the two goes on for as long as it takes the tokens.
    """

    def __init__(self, outer: Any, inner: Grammar) -> None:
        self._outer, self._inner = outer, inner
        vocab = inner.generation.matcher.vocab
        guard = NO_SCHEDULER.encode()
        self._guard = vocab.spell(guard) or []
        self._other_text = self._guard[:_PROBE] * 2
        self._guard_starts = [i for end in range(1, len(guard)) for i in vocab.ids_for(guard[:end])]
        self._took: list[tuple[bool, bool]] = []  # for each token, whether the outer and the inner did

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        for count, token_id in enumerate(tokens):
            has_outer, has_inner, is_at_guard = self._alive()
            has_outer = has_outer and not (is_at_guard and token_id in self._guard_starts)
            has_outer = has_outer and bool(self._outer.validate_tokens([token_id]))
            has_outer = has_outer and self._outer.accept_tokens(request_id, [token_id])
            has_inner = has_inner and self._inner.accept_tokens(request_id, [token_id])
            if not (has_outer or has_inner):
                self.rollback(count)
                return False
            self._took.append((has_outer, has_inner))
        return True

    def rollback(self, num_tokens: int) -> None:
        for _ in range(num_tokens):
            for grammar, took in zip((self._outer, self._inner), self._took.pop(), strict=True):
                if took:
                    grammar.rollback(1)

    def fill_bitmask(self, bitmask: Any, batch_index: int) -> None:
        has_outer, has_inner, is_at_guard = self._alive()
        row = bitmask.numpy()[batch_index]
        packed = bytes(row.nbytes)
        if has_outer and not self._outer.is_terminated():
            self._outer.fill_bitmask(bitmask, batch_index)
            packed = with_tokens(row.tobytes(), self._guard_starts if is_at_guard else (), allowed=False)
        elif not has_inner:
            packed = self._inner.generation.matcher.eos_mask.to_bytes()
        row.data.cast("B")[:] = either(packed, self._inner.generation.packed_mask()) if has_inner else packed

    def reset(self) -> None:
        self.rollback(len(self._took))

    def _alive(self) -> tuple[bool, bool, bool]:
        has_outer, has_inner = self._took[-1] if self._took else (True, False)
        is_at_guard = has_outer and not self._inner.generation.length and self._is_at_guard()
        return has_outer, has_inner or is_at_guard, is_at_guard

    def _is_at_guard(self) -> bool:
        """Free text would take the guard too, but also any other text."""
        takes = self._outer.validate_tokens
        return bool(takes(self._other_text) != self._other_text and takes(self._guard) == self._guard)
