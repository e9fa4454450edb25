"""Trains photo encoders on the user's data: it fine-tunes a CNN's last blocks, or trains the autoencoder."""
