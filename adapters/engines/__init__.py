"""One module for each inference engine: its vocabulary loader and its hook."""
