"""Tokens that open a gate and run on: the grammar sees only the rest of them."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from vocabridge.automaton.masks import Masker
from vocabridge.automaton.token_sets import Ids, Listed
from vocabridge.decoding.compiled import CompiledGrammar
from vocabridge.decoding.cursor import Cursor
from vocabridge.errors import BackendError
from vocabridge.masks import both, either, pack, with_tokens
from vocabridge.vocab.vocabulary import Vocabulary

_MAX_WALKS = 1000  # each can cost a mask, so past this it is quicker to compile the grammar again


class Remainders:
    def __init__(self, vocab: Vocabulary, texts: dict[int, bytes]) -> None:
        self._vocab = vocab
        self._texts = {token_id: text for token_id, text in texts.items() if text and token_id not in vocab.eos_ids}
        others = np.ones(vocab.size, bool)
        others[list(self._texts)] = False
        self.others = pack(others)

    def keep_fitting(self, mask: bytes, compiled: CompiledGrammar) -> bytes:
        """The mask without the tokens whose rest cannot start the grammar."""
        if len(self._texts) > _MAX_WALKS:
            start = Cursor(CompiledGrammar(compiled.source, self._as_vocabulary, compiled.named_backend)).mask()
            fitting = start.to_bytes()
        else:
            cursor = Cursor(compiled)
            fitting = with_tokens(self.others, (i for i, text in self._texts.items() if self._fits(text, cursor)))
        return both(mask, either(fitting, self.others))

    @cached_property
    def as_set(self) -> Listed | None:
        ids_by_text: dict[bytes, Ids] = defaultdict(tuple)
        for token_id, text in self._texts.items():
            ids_by_text[text] += (token_id,)
        return self._vocab.owned(Masker).index.listed(dict(ids_by_text))

    def _fits(self, text: bytes, cursor: Cursor) -> bool:
        cursor.truncate(0)
        if (ids := self._vocab.spell(text)) is None:
            return False
        try:
            for token_id in ids:
                if not cursor.mask().allows(token_id):
                    return False
                cursor.push(token_id)
        except BackendError:
            return False
        return True

    @cached_property
    def _as_vocabulary(self) -> Vocabulary:
        """Each rest in its token's place. The special tokens stay, since a grammar may name them."""
        vocab = self._vocab
        single_bytes = bytes(byte for byte in range(256) if vocab.text_id(bytes([byte])) is not None)
        tokens = [token if token_id in vocab.special_ids else b"" for token_id, token in enumerate(vocab.tokens)]
        for token_id, text in self._texts.items():
            tokens[token_id] = text if not text.strip(single_bytes) or vocab.spell(text) else b""
        return Vocabulary(tokens, vocab.eos_ids, vocab.special_ids.difference(self._texts), vocab.size)
