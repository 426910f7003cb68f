"""Exact byte vocabularies: piece decoding, file formats and EOS rules. Imports nothing from the adapters."""
