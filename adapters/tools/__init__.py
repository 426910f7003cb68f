"""Tool calls in a model's own format, which is worked out from its chat template."""
