"""`python -m megusta`."""

from megusta.cli import main

main()
