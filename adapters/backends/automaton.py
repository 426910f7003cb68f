"""The built-in automaton as a backend. A matcher drives it directly; this is for those who wrap a backend."""

from vocabridge.automaton.lexemes import Lexemes
from vocabridge.automaton.masks import Masker
from vocabridge.automaton.stacks import END, State
from vocabridge.automaton.states import Automaton
from vocabridge.backends import NewParser, Parser
from vocabridge.readers.source import Source
from vocabridge.vocab.vocabulary import Vocabulary


def compile_grammar(grammar: Source, vocab: Vocabulary) -> NewParser:
    automaton = Automaton(grammar, vocab.owned(Lexemes))
    return lambda: _Parser(automaton, vocab, [automaton.start])


class _Parser(Parser):
    def __init__(self, automaton: Automaton, vocab: Vocabulary, states: list[State]) -> None:
        self._automaton, self._vocab, self._states = automaton, vocab, states
        self.substitutes = {}

    def mask(self) -> bytes:
        return self._vocab.owned(Masker).mask(self._automaton, self._states[-1]).to_bytes()

    def accept(self, token_id: int) -> bool:
        self._states.append(self._automaton.after_token(self._states[-1], token_id, self._vocab[token_id]))
        return bool(self._states[-1])

    def can_stop(self) -> bool:
        return END in self._states[-1]

    def rollback(self, count: int) -> bool:
        del self._states[-count:]
        return True

    def fork(self) -> Parser:
        return _Parser(self._automaton, self._vocab, self._states.copy())
