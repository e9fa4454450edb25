"""Offline work: everything that needs Keras, and the evaluation of what it trains."""
