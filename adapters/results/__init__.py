"""What a text means: its value when it is complete, and its value so far."""
