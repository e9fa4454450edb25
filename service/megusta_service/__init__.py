"""The HTTP service: a Flask app under granian, with its keys, limits, metrics and console."""
