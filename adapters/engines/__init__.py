"""The hook for each inference engine."""
