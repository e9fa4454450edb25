"""A restaurant recommender that learns from reviews and photos."""
