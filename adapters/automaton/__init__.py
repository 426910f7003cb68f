"""Follows a grammar tree lazily. It gives the exact state of a text, and the mask of each state."""
