"""Turns photos into vectors: decoding, exported encoders, the vector cache and the FAISS index."""
