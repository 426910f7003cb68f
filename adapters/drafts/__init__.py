"""Likely next tokens, which a model can verify in one pass."""
