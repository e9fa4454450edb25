"""Serves the recommender over HTTP: a Flask app under granian, with keys, limits, metrics and a console."""
