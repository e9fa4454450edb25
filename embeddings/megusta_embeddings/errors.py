"""The base of every expected error, here because every package may import this one."""


class MegustaError(Exception):
    """What the user can put right. The message names the cause, and is shown without a traceback."""
