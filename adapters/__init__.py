"""Run any LLM engine under a grammar: one exact byte vocabulary, one recoverable matcher."""

from vocabridge.constraint import Constraint
from vocabridge.decoding.compiled import set_cache_size
from vocabridge.decoding.logits import apply_mask
from vocabridge.errors import (
    BackendError,
    Error,
    GenerationError,
    GrammarError,
    MissingExtra,
    TokenRejected,
    UsageError,
    VocabularyError,
)
from vocabridge.grammar import Grammar
from vocabridge.loaders import load_vocabulary
from vocabridge.masks import allowed_ids
from vocabridge.matcher import Matcher
from vocabridge.prompts import encode_chat, encode_prompt
from vocabridge.results.messages import Message, ToolCall
from vocabridge.vocab.vocabulary import Vocabulary

__version__ = "0.2.0"

__all__ = [
    "BackendError",
    "Constraint",
    "Error",
    "GenerationError",
    "Grammar",
    "GrammarError",
    "Matcher",
    "Message",
    "MissingExtra",
    "TokenRejected",
    "ToolCall",
    "UsageError",
    "Vocabulary",
    "VocabularyError",
    "allowed_ids",
    "apply_mask",
    "encode_chat",
    "encode_prompt",
    "load_vocabulary",
    "set_cache_size",
]
