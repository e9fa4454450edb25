"""What one serving process holds."""

import threading
import time

from werkzeug.exceptions import ServiceUnavailable

from megusta_common.errors import MegustaError
from megusta_common.progress import log
from megusta_recommender.api.recommender import Recommender
from megusta_recommender.schemas.replies import Items, Scores, Stamp
from megusta_recommender.schemas.requests import RecommendationsRequest, ScoresRequest
from megusta_service import metrics
from megusta_service.admission import PhotoQueue
from megusta_service.erasure import ErasureSweeps
from megusta_service.micro_batcher import MicroBatcher
from megusta_service.settings import Settings

WATCH_SECONDS = 0.5


class Worker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._recommender: Recommender | None = None
        self._stamp: Stamp | None = None
        self._trouble = ""
        self.photos = PhotoQueue()
        self.lists: MicroBatcher[RecommendationsRequest, Items] = MicroBatcher(
            lambda asked: self.recommender.recommend_each(asked)
        )
        self.scores: MicroBatcher[ScoresRequest, Scores] = MicroBatcher(
            lambda asked: self.recommender.scores_each(asked)
        )
        self._catch_up()
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def recommender(self) -> Recommender:
        if not self._recommender:
            raise ServiceUnavailable(self._trouble)
        return self._recommender

    @property
    def stamp(self) -> Stamp | None:
        """None while it cannot answer."""
        return None if self._recommender and self._recommender.has_lost_its_store else self._stamp

    def _watch(self) -> None:
        sweeps = ErasureSweeps(self._settings)
        while True:
            time.sleep(WATCH_SECONDS)
            self._catch_up()
            if self._stamp and not self._stamp["stale"] and sweeps.claim():
                threading.Thread(target=sweeps.run, daemon=True).start()

    def _catch_up(self) -> None:
        """An idle worker too takes in promotions and uploads, and lets go of old versions for pruning."""
        try:
            if not self._recommender:
                self._recommender = Recommender.open(self._settings.home, self._settings.database)
                self._recommender.recommend(limit=1)  # loads the network before the first request
            self._stamp = self._recommender.catch_up()
            metrics.show_state(self._stamp)
        except Exception as error:  # the next look may go better
            expected = isinstance(error, MegustaError)
            trouble = f"Not ready. {error if expected else 'The log says why.'}"
            if trouble != self._trouble:
                log.error("%s", trouble, exc_info=not expected)
            self._stamp, self._trouble = None, trouble
        else:
            self._trouble = ""
