"""Read grammars into one kind of tree, and rewrite it into what a backend runs safely. No backend is imported."""
