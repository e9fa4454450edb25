"""The parts of an answer, which `Recommender` puts together."""
