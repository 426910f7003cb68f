"""The grammar tree that every kind of grammar is read into, and what can be worked out from it alone."""
