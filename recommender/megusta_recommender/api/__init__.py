"""Holds `Recommender`, which the service, the command line and Python all call, and builds its replies."""
