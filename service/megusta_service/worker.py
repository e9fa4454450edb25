"""Keeps one serving process's recommender open and up to date."""

import threading
import time

from werkzeug.exceptions import ServiceUnavailable

from megusta_common.errors import MegustaError
from megusta_common.progress import log
from megusta_recommender.api.recommender import Recommender
from megusta_recommender.schemas.replies import Items, Scores, Stamp
from megusta_recommender.schemas.requests import RecommendationsRequest, ScoresRequest
from megusta_service import metrics
from megusta_service.erasure import ErasureSweeps
from megusta_service.micro_batcher import MicroBatcher
from megusta_service.settings import Settings

POLL_SECONDS = 0.5


class Worker:
    """Holds the recommender and its micro-batchers, and polls HOME for changes in the background."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._recommender: Recommender | None = None
        self._stamp: Stamp | None = None
        self._error_message = ""
        self._health, self._dropped_lines = metrics.HealthGauges(), 0
        self.lists = MicroBatcher[RecommendationsRequest, Items](
            lambda batch: self.recommender.recommend_batch(batch)
        )
        self.scores = MicroBatcher[ScoresRequest, Scores](lambda batch: self.recommender.score_batch(batch))
        self._catch_up()
        threading.Thread(target=self._poll, daemon=True).start()

    @property
    def recommender(self) -> Recommender:
        if not self._recommender:
            raise ServiceUnavailable(self._error_message)
        return self._recommender

    def check_ready(self) -> Stamp:
        """Returns the version that the worker serves, or raises 503 if it cannot answer."""
        if (stamp := self._stamp) is None or self.recommender.is_store_replaced():
            raise ServiceUnavailable("This worker cannot read HOME or its live store. Its log says why.")
        return stamp

    def collect_metrics(self) -> bytes:
        if self._recommender:
            self._health.refresh(self._recommender)
        return metrics.collect(self._health)

    def _poll(self) -> None:
        sweeps = ErasureSweeps(self._settings)
        while True:
            time.sleep(POLL_SECONDS)
            self._catch_up()
            self._count_dropped_lines()
            if self._stamp and not self._stamp["stale"] and sweeps.claim():
                threading.Thread(target=sweeps.run, daemon=True).start()

    def _count_dropped_lines(self) -> None:
        if self._recommender and (dropped := self._recommender.dropped_log_lines()) != self._dropped_lines:
            metrics.count_dropped_lines(max(dropped - self._dropped_lines, 0))
            self._dropped_lines = dropped

    def _catch_up(self) -> None:
        """Takes in promotions and uploads even while idle, and so lets go of old versions for pruning."""
        try:
            if not self._recommender:
                self._recommender = Recommender.open(self._settings.home, self._settings.database)
                # This loads the network before the first request.
                self._recommender.recommend(limit=1, preview=True)
            self._stamp = self._recommender.maintain()
            metrics.set_version_state(self._stamp, self._recommender.model_age())
        except Exception as error:  # the next poll may go better
            expected = isinstance(error, MegustaError)
            message = f"Not ready. {error if expected else 'The log says why.'}"
            if message != self._error_message:
                log.error("%s", message, exc_info=not expected)
            self._stamp, self._error_message = None, message
        else:
            self._error_message = ""
