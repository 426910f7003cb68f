"""A grammar backend for SGLang, which finds `register` through an entry point: `--grammar-backend vocabridge`."""

from functools import cached_property
from typing import Any

import vocabridge as vb
from vocabridge.engines.generation import Generation
from vocabridge.vocab.errors import require

base = require("sglang.srt.constrained.base_grammar_backend", "sglang")
torch = require("torch", "sglang")

NAME = "vocabridge"


def register() -> None:
    from sglang.srt.server_args import add_grammar_backend_choices

    base.register_grammar_backend(NAME, _create)
    add_grammar_backend_choices([NAME])


def _create(server_args: Any, tokenizer: Any, vocab_size: int, eos_ids: set[int] | None) -> Any:
    """SGLang adds the wait for a model's reasoning only to its own backends."""
    from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarBackend
    from sglang.srt.parser.reasoning_parser import ReasoningParser

    serving = base.get_serving()
    if serving.constrained_json_whitespace_pattern:
        raise vb.UsageError("vocabridge has no whitespace patterns; use --constrained-json-max-whitespace-cnt")
    max_whitespace = (
        0 if serving.constrained_json_disable_any_whitespace else serving.constrained_json_max_whitespace_cnt
    )
    backend = Backend(tokenizer, vocab_size, eos_ids, max_whitespace)
    if not serving.reasoning_parser:
        return backend
    parser = ReasoningParser(model_type=serving.reasoning_parser, stream_reasoning=False, tokenizer=tokenizer)
    return ReasonerGrammarBackend(backend, parser, tokenizer, enable_strict_thinking=serving.enable_strict_thinking)


class Backend(base.BaseGrammarBackend):  # type: ignore[misc,name-defined]
    def __init__(self, tokenizer: Any, vocab_size: int, eos_ids: set[int] | None, max_whitespace: int | None) -> None:
        super().__init__()
        self._tokenizer, self._max_whitespace = tokenizer, max_whitespace
        own_eos = vb.load_vocabulary(tokenizer).eos_ids
        self._vocab = vb.load_vocabulary(tokenizer, [*own_eos, *sorted(eos_ids or ())], vocab_size)

    def dispatch_json(self, key_string: str) -> Any:
        return self._compiled(vb.Grammar.json_schema, key_string, self._max_whitespace)

    def dispatch_regex(self, key_string: str) -> Any:
        return self._compiled(vb.Grammar.regex, key_string)

    def dispatch_ebnf(self, key_string: str) -> Any:
        return self._compiled(vb.Grammar.gbnf, key_string)

    def dispatch_structural_tag(self, key_string: str) -> Any:
        """These are xgrammar's own language, which SGLang writes for tool calls. Its masks are packed as ours are."""
        return self._xgrammar.dispatch_structural_tag(key_string)

    @cached_property
    def _xgrammar(self) -> Any:
        from sglang.srt.constrained.xgrammar_backend import XGrammarGrammarBackend

        return XGrammarGrammarBackend(self._tokenizer, self._vocab.size, list(self._vocab.eos_ids))

    def _compiled(self, read: Any, *source: Any) -> Any:
        try:
            grammar = read(*source)
            # The client gets the text as it is, so only JSON may have a space before it.
            leading_space = None if grammar.kind == "json_schema" else False
            return Grammar(Generation(vb.Constraint(grammar, self._vocab, leading_space=leading_space).matcher()))
        except vb.Error as error:
            return base.InvalidGrammarObject(str(error))


class Grammar(base.BaseGrammarObject):  # type: ignore[misc,name-defined]
    """After a failure it forces an EOS and refuses it, upon which SGLang aborts that request."""

    def __init__(self, generation: Generation) -> None:
        super().__init__()
        self.generation = generation

    def accept_token(self, token: int) -> None:
        self.generation.feed(token)
        if error := self.generation.error:
            self.generation.rollback(1)
            raise ValueError(str(error)) from error

    def try_accept_tokens(self, tokens: list[int]) -> bool:
        fits = self.generation.matcher.validate(tokens) == len(tokens)
        for token_id in tokens if fits else ():
            self.generation.feed(token_id)
        return fits

    def rollback(self, k: int) -> None:
        self.generation.rollback(k)

    def is_terminated(self) -> bool:
        return self.generation.matcher.is_finished

    def copy(self) -> "Grammar":
        """For another request, so it starts afresh."""
        matcher = self.generation.matcher.fork()
        matcher.reset()
        return Grammar(Generation(matcher))

    def allocate_vocab_mask(self, vocab_size: int, batch_size: int, device: Any) -> Any:
        return torch.full((batch_size, -(-vocab_size // 32)), -1, dtype=torch.int32)

    def fill_vocab_mask(self, vocab_mask: Any, idx: int) -> None:
        self.generation.shared_mask().copy_to(vocab_mask.numpy()[idx])

    @staticmethod
    def reset_vocab_mask(vocab_mask: Any) -> None:
        vocab_mask.fill_(-1)

    @staticmethod
    def move_vocab_mask(vocab_mask: Any, device: Any) -> Any:
        return vocab_mask  # `apply_mask` moves only the masks that the device does not have yet

    @staticmethod
    def apply_vocab_mask(logits: Any, vocab_mask: Any) -> None:
        vb.apply_mask(logits, vocab_mask)
