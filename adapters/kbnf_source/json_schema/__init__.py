"""Compile JSON Schema to rules. What cannot be enforced raises `GrammarError`, naming the keyword and its path."""

from vocabridge.kbnf_source.json_schema.values import read_schema

__all__ = ["read_schema"]
