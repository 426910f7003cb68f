"""Compile JSON Schema to rules. What cannot be enforced raises `GrammarError`, naming the keyword and its path."""
