"""One module for each tokenizer format."""
