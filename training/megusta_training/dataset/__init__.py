"""From reviews to examples: what is trusted, how it is split, and what the rankers learn from."""
