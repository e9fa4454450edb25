"""Runs grids of trainings, and compares them on the same held-out reviews."""
