"""Networks that turn a photo into a vector, and their export."""
