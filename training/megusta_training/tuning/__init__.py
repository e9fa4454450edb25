"""Encoders that learn from the data: a CNN with its last blocks fine-tuned, and the autoencoder."""
