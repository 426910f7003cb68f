"""The promises, checked through an engine's own tokenizer, sampler and generator.

Subclass `EngineConformance`, and give it two fixtures: `backend`, a name, and `engine`, an `Engine`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import pytest

import vocabridge as vb
from vocabridge.conformance.faults import Panic, faulty_backend

MAX_TOKENS = 16


@dataclass(frozen=True)
class Request:
    constraint: vb.Constraint
    start_after: int | str | None = None


@dataclass(frozen=True)
class Outcome:
    token_ids: list[int]  # as the engine reports them, with or without the EOS
    result: Callable[[], Any]


class Engine(Protocol):
    """Its model needs a `[PAD]` control token, two EOS tokens, duplicate tokens and logits past its last token."""

    vocab: vb.Vocabulary

    def run(self, requests: Sequence[Request], bias: Mapping[int, float]) -> list[Outcome]:
        """Generate up to `MAX_TOKENS` greedily, in one batch if possible, with `bias` added to the logits.

        An equal request must be served by the same hook object as before, where the engine has such objects.
        """


def _ask(engine: Engine, backend: str, pattern: str, start_after: int | str | None = None) -> Request:
    return Request(vb.Constraint(vb.Grammar.regex(pattern), engine.vocab, backend), start_after)


def _id(engine: Engine, text: bytes) -> int:
    return engine.vocab.ids_for(text)[-1]


def _assert_wrote(engine: Engine, outcome: Outcome, text: str, before: bytes = b"") -> None:
    """The engine's own tokens spell the text, the hook agrees, and it stopped well before the limit."""
    ids = [token_id for token_id in outcome.token_ids if token_id not in engine.vocab.eos_ids]
    written = b"".join(map(engine.vocab.__getitem__, ids))
    assert written.endswith(text.encode())
    assert written.removesuffix(text.encode()).rstrip() == before  # whitespace may come before the text
    assert outcome.result() == text
    assert len(outcome.token_ids) < MAX_TOKENS


class EngineConformance:
    def test_each_duplicate_can_be_sampled(self, engine: Engine, backend: str) -> None:
        vocab = engine.vocab
        text_tokens = (token for token, is_text in zip(vocab, vocab.is_text, strict=False) if is_text)
        token = next(token for token in text_tokens if token.strip().isalpha() and len(vocab.ids_for(token)) > 1)
        for token_id in vocab.ids_for(token):
            [outcome] = engine.run([_ask(engine, backend, token.decode())], {token_id: 100})
            assert outcome.token_ids[0] == token_id
            _assert_wrote(engine, outcome, token.decode())

    def test_a_model_that_prefers_pad(self, engine: Engine, backend: str) -> None:
        bias = {_id(engine, b"[PAD]"): 100, _id(engine, b'"'): 50}
        [outcome] = engine.run([_ask(engine, backend, '"[^"]*"')], bias)
        _assert_wrote(engine, outcome, '""')

    def test_a_model_that_prefers_padded_logits(self, engine: Engine, backend: str) -> None:
        assert not engine.vocab.is_text[-1]
        [outcome] = engine.run(
            [_ask(engine, backend, ".+!")],
            {engine.vocab.size - 1: 100, _id(engine, b"!"): 50} | dict.fromkeys(engine.vocab.eos_ids, 75),
        )
        _assert_wrote(engine, outcome, "!!")

    def test_every_eos_stops_but_only_when_complete(self, engine: Engine, backend: str) -> None:
        assert len(engine.vocab.eos_ids) > 1
        for eos_id in engine.vocab.eos_ids:
            [outcome] = engine.run([_ask(engine, backend, "7{2,}")], {eos_id: 100, _id(engine, b"7"): 50})
            _assert_wrote(engine, outcome, "77")

    def test_characters_of_several_tokens(self, engine: Engine, backend: str) -> None:
        [outcome] = engine.run([_ask(engine, backend, "é鼯🦩")], {})
        _assert_wrote(engine, outcome, "é鼯🦩")

    @pytest.mark.parametrize("fault", ["rejection", "panic"])
    def test_a_failure_ends_one_sequence_alone(self, engine: Engine, backend: str, fault: str) -> None:
        def panic(call: str, token_id: int | None) -> None:
            if call == "mask" and token_id is not None:
                raise Panic

        lie = _id(engine, b"!")
        broken = faulty_backend(backend, lies=[lie]) if fault == "rejection" else faulty_backend(backend, trap=panic)
        healthy = _ask(engine, backend, "1-2-3")
        failed, neighbour = engine.run([_ask(engine, broken, "4-5-6"), healthy], {lie: 100})
        with pytest.raises(vb.Error):
            failed.result()
        assert len(failed.token_ids) <= 4
        _assert_wrote(engine, neighbour, "1-2-3")
        _assert_wrote(engine, engine.run([healthy], {})[0], "1-2-3")

    def test_a_hook_can_be_reused(self, engine: Engine, backend: str) -> None:
        request = _ask(engine, backend, "[12]")
        for digit in "121":
            [outcome] = engine.run([request], {_id(engine, digit.encode()): 100})
            _assert_wrote(engine, outcome, digit)

    def test_running_out_of_tokens_gives_no_result(self, engine: Engine, backend: str) -> None:
        [outcome] = engine.run([_ask(engine, backend, "7{40}")], {_id(engine, b"7"): 100})
        with pytest.raises(vb.GenerationError):
            outcome.result()

    def test_the_answer_is_constrained_after_free_thinking(self, engine: Engine, backend: str) -> None:
        bias = dict.fromkeys(engine.vocab.eos_ids, 100) | {_id(engine, b"!"): 50}
        [outcome] = engine.run([_ask(engine, backend, "1-2", start_after="!!!")], bias)
        _assert_wrote(engine, outcome, "1-2", before=b"!!!")
