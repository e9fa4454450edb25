"""How much costly work a worker takes on at once."""

import threading
from contextlib import AbstractContextManager, nullcontext

PHOTOS_AT_ONCE = 2  # a decoded photo can take hundreds of megabytes


class PhotoQueue:
    def __init__(self) -> None:
        self._turns = threading.Semaphore(PHOTOS_AT_ONCE)

    def turn(self, needed: bool = True) -> AbstractContextManager[object]:
        """Photos queue here, while other requests go past them."""
        return self._turns if needed else nullcontext()
