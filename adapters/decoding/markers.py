"""The markers after which a grammar starts, such as `</think>`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from vocabridge.errors import UsageError
from vocabridge.vocab.vocabulary import Vocabulary, as_ids

StartAfter = int | str | Sequence[int | str] | None

WHITESPACE = b" \t\r\n"
MAX_MARKER_BYTES = 256
MAX_MARKERS = 16


@dataclass(frozen=True)
class Markers:
    """A model may write other whitespace after a marker than was foreseen, so each text is kept apart from that."""

    texts: tuple[tuple[bytes, bytes], ...] = ()
    tokens: frozenset[bytes] = frozenset()  # these count only as one whole token

    @classmethod
    def read(cls, start_after: StartAfter, vocab: Vocabulary) -> "Markers":
        listed = as_list(start_after)
        if not 0 < len(listed) <= MAX_MARKERS:
            raise UsageError(f"start_after must list 1 to {MAX_MARKERS} markers; pass None for no marker")
        ids = as_ids([marker for marker in listed if not isinstance(marker, str)], "start_after")
        for token_id in ids:
            if not 0 <= token_id < vocab.size or not vocab.is_used[token_id] or token_id in vocab.eos_ids:
                raise UsageError(f"start_after={token_id} is an EOS, unused or out of range, so it could never come")
        texts = [_split(marker.encode()) for marker in listed if isinstance(marker, str)]
        return cls(tuple(texts), frozenset(vocab[token_id] for token_id in ids))

    @property
    def last_bytes(self) -> set[int]:
        return {text[-1] for text, _ in self.texts}

    def find(self, tail: bytes, token: bytes) -> tuple[bytes | None, bytes]:
        """The whitespace of the first marker to end in the token, and the text after it. Or None and the new tail."""
        if token in self.tokens:
            return b"", b""
        text = tail + token
        ends = [(text.index(marker) + len(marker), spaces) for marker, spaces in self.texts if marker in text]
        if ends:
            end, spaces = min(ends)
            return spaces, text[end:]
        first = len(text)
        for marker, _ in self.texts:
            start = text.find(marker[0])
            while 0 <= start < first and not marker.startswith(text[start:]):
                start = text.find(marker[0], start + 1)
            first = start if 0 <= start < first else first
        return None, text[first:]

    def ends(self, prompt: Sequence[int], vocab: Vocabulary) -> bool:
        """Whether a prompt ends with a marker, apart from whitespace."""
        recent = b"".join(vocab.tokens[i] for i in prompt[-2 * MAX_MARKER_BYTES :] if 0 <= i < len(vocab))
        endings = [each.strip() for each in (*self.tokens, *(text for text, _ in self.texts))]
        return recent.rstrip().endswith(tuple(filter(None, endings)))


def as_list(start_after: StartAfter) -> list[int | str]:
    if start_after is None:
        return []
    return (
        list(start_after) if isinstance(start_after, Iterable) and not isinstance(start_after, str) else [start_after]
    )


def without_padding(owed: bytes, skippable: bytes, text: bytes) -> tuple[bytes, bytes]:
    """What is left of each, once the text has lost its start in common with `owed` and then any skippable bytes."""
    while owed and text[:1] == owed[:1]:
        owed, text = owed[1:], text[1:]
    return (b"", text.lstrip(skippable)) if text else (owed, b"")


def _split(marker: bytes) -> tuple[bytes, bytes]:
    if not 0 < len(marker) <= MAX_MARKER_BYTES:
        raise UsageError(f"start_after must be 1 to {MAX_MARKER_BYTES} bytes long; pass None for no marker")
    text = marker.rstrip(WHITESPACE) or marker
    return text, marker[len(text) :]
