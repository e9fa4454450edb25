"""What one serving process holds."""

import multiprocessing
import os
import signal
import threading
from contextlib import AbstractContextManager, nullcontext

from megusta_embeddings.errors import MegustaError
from megusta_embeddings.progress import log
from megusta_recommender.recommender import Recommender
from megusta_service import metrics
from megusta_service.settings import Settings

PHOTOS_AT_ONCE = 2  # a decoded photo can take hundreds of megabytes
WATCH_SECONDS = 0.5


class Worker:
    def __init__(self, settings: Settings) -> None:
        self.recommender = Recommender.open(settings.home)
        self.recommender.recommend(limit=1)  # loads the network before the first request
        self.version: str | None = None  # None while it cannot answer
        self._photo_turns = threading.Semaphore(PHOTOS_AT_ONCE)
        self._catch_up()
        threading.Thread(target=self._watch, daemon=True).start()

    def photo_turn(self, needed: bool = True) -> AbstractContextManager[object]:
        """Photos queue here, while other requests go past them."""
        return self._photo_turns if needed else nullcontext()

    def _watch(self) -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        while parent.is_alive():
            self._catch_up()
            parent.join(WATCH_SECONDS)
        os.kill(os.getpid(), signal.SIGTERM)  # or it would hold the port for good, with no one to stop it

    def _catch_up(self) -> None:
        """An idle worker too takes in promotions and uploads, and lets go of old versions for pruning."""
        try:
            self.version = self.recommender.version_name
            metrics.show_version(self.version)
        except Exception as error:  # the next look may go better
            if self.version:
                expected = isinstance(error, MegustaError)
                log.error("Not ready. %s", error if expected else "", exc_info=not expected)
            self.version = None
