"""Runs the command line as `python -m megusta`."""

from megusta.cli import main

main()
