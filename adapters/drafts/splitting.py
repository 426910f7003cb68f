"""Split a text as the tokenizer would. In a BPE vocabulary, a token with a lower ID is an earlier merge."""

import math
import re

from vocabridge.vocab.vocabulary import Vocabulary

# Byte-level tokenizers cut a text into words before they merge, and a word takes the one space before it.
_BEFORE_A_WORD = re.compile(rb"(?= \S)")


def split(vocab: Vocabulary, ids_by_text: dict[bytes, tuple[int, ...]], text: bytes) -> list[int]:
    """It stops at a byte that has no token."""

    def rank(token: bytes) -> float:
        return min(ids_by_text.get(token, [math.inf]))

    found: list[int] = []
    for word in _BEFORE_A_WORD.split(text) if vocab.encoding == "byte-level" else [text]:
        parts = [word] if word in ids_by_text else [word[at : at + 1] for at in range(len(word))]
        ranks = [rank(parts[at] + parts[at + 1]) for at in range(len(parts) - 1)]
        while ranks and (lowest := min(ranks)) < math.inf:
            at = ranks.index(lowest)
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
            del ranks[at]
            for pair in range(max(at - 1, 0), min(at + 1, len(ranks))):
                ranks[pair] = rank(parts[pair] + parts[pair + 1])
        for part in parts:
            if part not in ids_by_text:
                return found
            found.append(min(ids_by_text[part], key=lambda token_id: (token_id in vocab.fallback_ids, token_id)))
    return found
