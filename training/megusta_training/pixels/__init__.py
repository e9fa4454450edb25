"""Optimises a picture's pixels against a CNN's layers, for both style transfer and inspection."""
