"""transformers: a logits processor for its `generate`, and a `generate` of our own that verifies drafts."""

from vocabridge.engines.transformers.generating import generate
from vocabridge.engines.transformers.processor import ConstraintLogitsProcessor

__all__ = ["ConstraintLogitsProcessor", "generate"]
