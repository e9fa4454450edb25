"""Defines the error for files that cannot be read as they are."""

from megusta_common.errors import MegustaError


class DataError(MegustaError):
    """The message names the file, the line where there is one, and the option or change that settles it."""
