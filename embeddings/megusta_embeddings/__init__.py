"""Photos to vectors: decoding, exported encoders, the cache and the index."""
