"""Finding the archived passages that match a step or a question."""
