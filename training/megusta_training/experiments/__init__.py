"""Grids of trainings, compared on the same held-out reviews."""
