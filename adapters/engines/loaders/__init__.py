"""One module for each engine: read the vocabulary of its live objects."""
