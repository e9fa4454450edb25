"""Ranking: the model scores the candidates, and a list is then arranged and explained."""
