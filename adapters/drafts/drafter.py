"""The drafts for one sequence."""

from collections.abc import Sequence
from contextlib import suppress

from vocabridge.automaton.masks import Masker
from vocabridge.automaton.stacks import State
from vocabridge.decoding.cursor import Cursor
from vocabridge.decoding.runners import Entry
from vocabridge.drafts.guessing import Choice, Guesser
from vocabridge.drafts.layout import Layout, Style
from vocabridge.drafts.splitting import split
from vocabridge.errors import GrammarError
from vocabridge.tree.limits import limited_work
from vocabridge.vocab.vocabulary import Vocabulary

_BYTES_PER_TOKEN = 5  # how much text to guess for a draft of some length
_KEPT_TEXT = 20_000  # bytes


class _Habits:
    """What a vocabulary's model did last, which is the best guess before a text has shown anything."""

    def __init__(self, vocab: Vocabulary) -> None:
        self.style = Style()


class Drafter:
    """Only the grammar's `Guesser` and the style outlive it. A shallow copy is independent."""

    def __init__(self, vocab: Vocabulary, prompt: Sequence[int]) -> None:
        self._vocab, self._habits = vocab, vocab.owned(_Habits)
        self._ids_by_text = vocab.owned(Masker).index.all.ids_by_text
        self._prompt = b"".join([vocab.tokens[i] for i in prompt[-_KEPT_TEXT:] if 0 <= i < len(vocab)])
        self._seen: Entry | None = None
        self._layout, self._written = Layout(self._habits.style), b""

    def draft(self, cursor: Cursor, limit: int) -> list[int] | None:
        """Tokens that the matcher has yet to check, or None if the automaton does not follow the text."""
        automaton, state = cursor.exact()
        if automaton and state:
            with suppress(GrammarError), limited_work():
                guesser = automaton.cache.get(Guesser, lambda: Guesser(automaton))
                self._catch_up(cursor, guesser)
                return self._guessed(guesser, state, limit)[:limit]
        return None

    def _catch_up(self, cursor: Cursor, guesser: Guesser) -> None:
        if self._seen and cursor.entry_at(self._seen[3]) is not self._seen:  # it was rolled back
            self._seen, self._layout, self._written = None, Layout(self._habits.style), b""
        entries, entry = [], cursor.entry_at(cursor.length)
        while entry[3] and entry is not self._seen:
            entries.append(entry)
            entry = entry[0]
        for entry in reversed(entries):
            state, token_id = cursor.exact(entry[0])[1] or (), entry[1]
            if self._vocab.is_text[token_id]:
                self._layout = guesser.follow(state, self._layout, self._vocab[token_id], is_real=True)[1]
                self._written = self._written[-_KEPT_TEXT:] + self._vocab[token_id]
            else:
                guesser.remember(state, token_id)
                self._layout = self._layout._replace(value=b"")
            self._seen, self._habits.style = entry, self._layout.style

    def _guessed(self, guesser: Guesser, state: State, limit: int) -> list[int]:
        ids: list[int] = []
        text, layout = b"", self._layout
        while len(ids) + len(text) // _BYTES_PER_TOKEN <= limit:
            choice: Choice
            for choice in guesser.guess(state, layout, self._prompt, self._written + text):
                if isinstance(choice, int) and (following := guesser.automaton.past_token(state, choice)):
                    ids += [*split(self._vocab, self._ids_by_text, text), choice]
                    state, text, layout = following, b"", layout._replace(value=b"")
                    break
                if isinstance(choice, bytes) and choice and (after := guesser.follow(state, layout, choice))[0]:
                    (state, layout), text = after, text + choice
                    break
            else:
                break
        return ids + split(self._vocab, self._ids_by_text, text)
