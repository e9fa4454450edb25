"""Holds what every other package needs: errors, progress, threads and atomic files."""
