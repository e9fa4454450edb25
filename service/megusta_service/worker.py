"""What one serving process holds."""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from werkzeug.exceptions import ServiceUnavailable

from megusta_embeddings.errors import MegustaError
from megusta_embeddings.progress import log
from megusta_recommender.recommender import Recommender
from megusta_recommender.replies import Stamp
from megusta_recommender.store.records import ASKED_AT
from megusta_service import metrics
from megusta_service.settings import Settings

PHOTOS_AT_ONCE = 2  # a decoded photo can take hundreds of megabytes
LONGEST_WAIT = 0.05  # seconds
WATCH_SECONDS = 0.5


class Worker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._recommender: Recommender | None = None
        self.stamp: Stamp | None = None  # None while it cannot answer
        self._trouble = ""
        self._photo_turns = threading.Semaphore(PHOTOS_AT_ONCE)
        self._ranking = threading.Lock()
        self._catch_up()
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def recommender(self) -> Recommender:
        if not self._recommender:
            raise ServiceUnavailable(self._trouble)
        return self._recommender

    def photo_turn(self, needed: bool = True) -> AbstractContextManager[object]:
        """Photos queue here, while other requests go past them."""
        return self._photo_turns if needed else nullcontext()

    @contextmanager
    def ranking_turn(self) -> Iterator[None]:
        """Side by side, rankings would hand the interpreter's lock to and fro at every NumPy call.

        With eight at once that doubles their CPU time. Nothing else depends on the turn,
        so no request waits long for it.
        """
        arrival = ASKED_AT.set(time.monotonic())  # so those who queue share one look at the database
        taken = self._ranking.acquire(timeout=LONGEST_WAIT)
        try:
            yield
        finally:
            ASKED_AT.reset(arrival)
            if taken:
                self._ranking.release()

    def _watch(self) -> None:
        while True:
            time.sleep(WATCH_SECONDS)
            self._catch_up()

    def _catch_up(self) -> None:
        """An idle worker too takes in promotions and uploads, and lets go of old versions for pruning."""
        try:
            if not self._recommender:
                self._recommender = Recommender.open(self._settings.home, self._settings.database)
                self._recommender.recommend(limit=1)  # loads the network before the first request
            self.stamp = self._recommender.stamp
            metrics.show_state(self.stamp)
        except Exception as error:  # the next look may go better
            expected = isinstance(error, MegustaError)
            trouble = f"Not ready. {error if expected else 'The log says why.'}"
            if trouble != self._trouble:
                log.error("%s", trouble, exc_info=not expected)
            self.stamp, self._trouble = None, trouble
        else:
            self._trouble = ""
