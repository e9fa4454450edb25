"""Timings and quality figures, each beside its baseline in the same run."""
