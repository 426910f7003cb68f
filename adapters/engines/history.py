"""Follow engines that show a hook whole token histories, and never say what changed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vocabridge.constraint import Constraint
from vocabridge.engines.generation import Generation
from vocabridge.engines.hook import Options
from vocabridge.errors import UsageError


class Batch:
    """The rows of one run. They may grow, shrink (drafts) or take each other's place (beams).

    Each constraint covers an equal run of neighbouring rows, which is how engines lay out the samples or
    beams of one prompt.
    """

    def __init__(
        self,
        constraints: Sequence[Constraint | None],
        prompts: NDArray[Any],
        options: Options,
        stops: Sequence[int],
    ) -> None:
        if len(prompts) % len(constraints):
            raise UsageError(f"got {len(constraints)} constraints for {len(prompts)} rows; pass one a prompt")
        self.prompts = prompts.copy()
        self._groups = len(constraints)
        self._dtype = prompts.dtype
        self._prompt_length = prompts.shape[1]
        self._histories = [prompt.tobytes() for prompt in prompts]
        self.generations: list[Generation | None] = []
        for row, prompt in enumerate(prompts):
            constraint = constraints[row * self._groups // len(prompts)]
            self.generations.append(None if constraint is None else options.start(constraint, prompt, stops))

    def follow(self, ids: NDArray[Any], max_new: int | None = None) -> bool:
        """Bring each row's generation to these token IDs.

        Returns False, and changes nothing, unless each row continues an earlier one from its prompt or later,
        with at most `max_new` tokens that have not been seen.
        """
        rows, length = ids.shape
        if ids.dtype != self._dtype:
            ids = ids.astype(self._dtype)
        histories = [ids[row].tobytes() for row in range(rows)]  # iterating an array ends in a costly IndexError
        grew_by_one = rows == len(self._histories) and len(histories[0]) == len(self._histories[0]) + ids.itemsize
        if grew_by_one and all(map(bytes.startswith, histories, self._histories)):
            for row, generation in enumerate(self.generations):
                if generation:
                    generation.feed(ids.item(row, -1))
        else:
            if rows % self._groups:
                return False
            sources = [self._closest(row, rows, history) for row, history in enumerate(histories)]
            least = self._prompt_length if max_new is None else max(self._prompt_length, length - max_new)
            if any(shared < least for _, shared in sources):
                return False
            self._branch(sources, ids)
        self._histories = histories
        return True

    def _closest(self, row: int, rows: int, history: bytes) -> tuple[int, int]:
        """The earlier row under the same constraint that shares the most tokens with this one, and how many."""
        size = len(self._histories) // self._groups
        first = row * self._groups // rows * size
        ids = np.frombuffer(history, self._dtype)
        best = row, -1
        for earlier in sorted(range(first, first + size), key=row.__ne__):
            earlier_ids = np.frombuffer(self._histories[earlier], self._dtype)[: len(ids)]
            differences = (earlier_ids != ids[: len(earlier_ids)]).nonzero()[0]
            shared = int(differences[0]) if len(differences) else len(earlier_ids)
            if shared > best[1]:
                best = earlier, shared
            if shared == len(earlier_ids):
                break
        return best

    def _branch(self, sources: list[tuple[int, int]], ids: NDArray[Any]) -> None:
        generations = []
        taken = set()
        for source, _ in sources:
            generation = self.generations[source]
            generations.append(generation.fork() if generation and source in taken else generation)
            taken.add(source)
        for generation, (_, shared), row in zip(generations, sources, ids, strict=True):
            if not generation:
                continue
            undone = generation.length - (shared - self._prompt_length)
            # A row that only grew keeps its error: the new token is the EOS that the error forced.
            if undone or shared == len(row):
                generation.rollback(undone)
            for token_id in row[shared:].tolist():
                generation.feed(token_id)
        self.generations = generations
