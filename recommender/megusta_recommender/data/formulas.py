"""Keeps text from running as a formula when a CSV file is opened in a spreadsheet."""

import re

# A sign followed by letters and digits alone can call nothing, and many ids look so: they are left exact.
FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\w-]*\Z))")
MARKED = r"^'(\s*[-+=@])"  # what `inert` or a spreadsheet wrote; the group is what follows the mark


def inert(cell: object) -> object:
    """The apostrophe is how spreadsheets mark text. Our own reader takes it off again."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell
