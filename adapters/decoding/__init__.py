"""What a matcher is made of: the journal and its recovery, compiled grammars, gates, and masking logits."""
