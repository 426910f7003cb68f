"""Read the text of a grammar into a tree."""
