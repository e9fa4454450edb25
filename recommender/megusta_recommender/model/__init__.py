"""A trained model, in row numbers: draw candidates, compute signals, rank."""
