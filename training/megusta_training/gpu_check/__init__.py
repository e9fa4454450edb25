"""Checks each path that uses a GPU against the CPU's answers, and times it on both."""
