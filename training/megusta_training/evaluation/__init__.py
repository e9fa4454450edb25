"""Measures how good a model is: the offline report, and the verdict and gate that end a training."""
