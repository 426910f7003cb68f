"""Read a grammar of tool calls: the tools, and the format in which a model writes them."""
