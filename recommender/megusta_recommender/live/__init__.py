"""The live store's changes laid over a version, and the writes that make them."""
