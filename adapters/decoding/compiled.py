"""Compiled grammars, and the cache through which constraints share them."""

from collections.abc import Hashable
from dataclasses import replace

from vocabridge.decoding.parsers import ParserRunner, SharedWork
from vocabridge.decoding.runners import AutomatonRunner, ComposedRunner, Runner
from vocabridge.decoding.spellable import check_spellable
from vocabridge.errors import GrammarError, UsageError
from vocabridge.masks import Mask, Masks
from vocabridge.readers.source import Source
from vocabridge.vocab.cache import MEMORY, Cache
from vocabridge.vocab.table import BYTES_PER_TOKEN
from vocabridge.vocab.vocabulary import Vocabulary

_USUAL_BACKENDS = ("automaton", "llguidance", "kbnf")
_BACKENDS_BY_KIND = {"kbnf": ("kbnf", "automaton"), "lark": ("llguidance",)}

Backends = str | tuple[str, ...] | None  # one, several in the order to try, or the usual ones


class CompiledGrammar:
    """A grammar on the backend that was named, or else on the first that can run it, with the others in reserve."""

    def __init__(self, source: Source, vocab: Vocabulary, backend: Backends) -> None:
        self.source, self.vocab, self.named_backend = source, vocab, backend
        self.masks = vocab.owned(Masks)
        self._cache = Cache()
        self.gate_masks: dict[Hashable, Mask] = self._cache.table()
        self.never_first: bytes | None = None  # the gates find it when they need it
        self._runners: dict[str, Runner | GrammarError] = {}
        usual = _BACKENDS_BY_KIND.get(source.kind, _USUAL_BACKENDS)
        names = (backend,) if isinstance(backend, str) else backend or usual
        if not backend and len(names) > 1:
            source.tree  # noqa: B018 (no backend can run what cannot be read)
        refusals = []
        for name in names:
            try:
                self._first_runner(name)
                break
            except GrammarError as refusal:
                refusals.append(refusal)
        else:
            raise refusals[0] if len(names) == 1 else GrammarError("; ".join(dict.fromkeys(map(str, refusals))))
        self.backends = names[len(refusals) :]
        if source.is_composed and source.has_rules:
            self._first_runner("automaton")  # it cuts the text into its parts, so it must be able to follow them

    def new_runner(self, backend: str) -> Runner:
        """A runner for one sequence. Raises `GrammarError` if the backend cannot run the grammar."""
        return self._first_runner(backend).fork()

    def _first_runner(self, backend: str) -> Runner:
        runner = self._runners.get(backend)
        if runner is None:
            try:
                runner = self._compile(backend)
            except GrammarError as refusal:
                self._runners[backend] = GrammarError(str(refusal))
                raise
            self._runners[backend] = runner
        if isinstance(runner, GrammarError):
            raise GrammarError(str(runner))
        return runner

    def _compile(self, backend: str) -> Runner:
        if backend == "automaton":
            return (ComposedRunner if self.source.may_name_tokens else AutomatonRunner)(self.source, self.vocab)
        return ParserRunner(SharedWork(self.source, self.vocab, backend))


class _Settings:
    grammars: int | None = None


# Equal vocabularies, such as the copies that pickling makes, share the work of the first.
_RECENT_VOCABULARIES = Cache(is_costly=True, most=8)


def compile_once(source: Source, vocab: Vocabulary, backend: Backends) -> CompiledGrammar:
    owner = _RECENT_VOCABULARIES.get(vocab, lambda: vocab, BYTES_PER_TOKEN * len(vocab))

    def build() -> CompiledGrammar:
        compiled = CompiledGrammar(replace(source, vocab=owner), owner, backend)
        if compiled.backends[0] in _USUAL_BACKENDS:  # another need not read the grammar as we do
            check_spellable(compiled.source, owner)
        return compiled

    return owner.owned(grammar_cache).get((source, backend), build, _bytes_held)


def set_cache_size(grammars: int | None = None, *, max_bytes: int | None = None) -> None:
    """Empty every cache, and set the limits that are given. Live constraints and matchers keep working.

    `grammars` is how many compiled grammars each vocabulary keeps. `max_bytes` bounds all caches together.
    """
    for name, limit in ("grammars", grammars), ("max_bytes", max_bytes):
        if limit is not None and (not isinstance(limit, int) or limit < 0):
            raise UsageError(f"{name} must be an int of 0 or more, not {limit!r}")
    if grammars is not None:
        _Settings.grammars = grammars
    if max_bytes is not None:
        MEMORY.max_bytes = max_bytes
    MEMORY.clear()


def grammar_cache(vocab: Vocabulary) -> Cache:
    return Cache(most=_Settings.grammars)


def _bytes_held(compiled: CompiledGrammar) -> int:
    return compiled.source.bytes_held
