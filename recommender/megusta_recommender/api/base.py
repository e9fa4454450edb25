"""Holds what all of `Recommender`'s methods share: the open HOME, and all that follows its store."""

import threading
from dataclasses import dataclass
from typing import Self

from megusta_common.errors import Conflict
from megusta_recommender.data.ids import normalised_id
from megusta_recommender.live import writes
from megusta_recommender.live.explorer import Explorer
from megusta_recommender.live.model_cache import ModelCache
from megusta_recommender.live.request_log import RequestLog
from megusta_recommender.live.sessions import Sessions
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.live.users import UserLookup
from megusta_recommender.schemas import replies
from megusta_recommender.schemas.requests import Name, check_arguments
from megusta_recommender.store.records import Tombstone
from megusta_recommender.store.user_keys import UserKeys


@dataclass(frozen=True)
class FeedState:
    """Holds what lists need of a store beyond its snapshots."""

    log: RequestLog
    sessions: Sessions
    explorer: Explorer

    @classmethod
    def of(cls, model_cache: ModelCache) -> Self:
        log = RequestLog(model_cache.store)
        return cls(log, Sessions(model_cache.store, log), Explorer(model_cache.store))


def checked_name(name: str) -> str:
    """Returns the name of a rule or an A/B test as it is stored, or refuses it."""
    check_arguments(Name, name=name)
    return normalised_id(name)


class RecommenderBase:
    def __init__(self, source: ModelCache | Snapshot) -> None:
        self._source: ModelCache | Snapshot | None
        self._reopen_lock = threading.Lock()
        self._use(source)

    def close(self) -> None:
        """Writes the lists that are still to be logged, and lets go of the store and the versions."""
        if self._feed:
            self._feed.log.close()
        if isinstance(self._source, ModelCache):
            self._source.home.close()
            self._source.store.close()
        self._source = None

    def catch_up(self) -> replies.Stamp:
        """Takes in promotions and live changes, and says which version answers and whether it is stale."""
        return self._snapshot().stamp

    def maintain(self) -> replies.Stamp:
        """Catches up as a server should while idle: it loads a tested version too, and trims the log."""
        self._model_cache().under_test(snapshot := self._snapshot())
        self._request_log().start()
        return snapshot.stamp

    def is_store_replaced(self) -> bool:
        """Returns whether HOME's store was removed or replaced. The next call opens the new one, or fails."""
        return isinstance(source := self._source, ModelCache) and source.is_replaced()

    def _use(self, source: ModelCache | Snapshot) -> None:
        self._users = UserLookup(source.store if isinstance(source, ModelCache) else None)
        self._feed = FeedState.of(source) if isinstance(source, ModelCache) else None
        self._user_key = self._users.store.user_key if self._users.store else UserKeys.random()
        self._source = source

    def _model_cache(self) -> ModelCache:
        """Returns the model cache, opened anew if HOME's store was replaced."""
        if not isinstance(model_cache := self._source, ModelCache):
            raise Conflict("This recommender is closed, or has no HOME.")
        if not model_cache.is_replaced():
            return model_cache
        with self._reopen_lock:
            if self._source is model_cache:
                assert self._feed
                self._feed.log.close()
                self._use(model_cache.reopened())
        return self._model_cache()

    def _snapshot(self, version: str | None = None) -> Snapshot:
        if isinstance(self._source, Snapshot) and version in (None, self._source.version.name):
            return self._source
        snapshot = self._model_cache().snapshot(version)
        if self._feed and version is None:
            self._feed.sessions.forget_erased(snapshot)
        return snapshot

    def _request_log(self) -> RequestLog:
        self._model_cache()
        assert self._feed
        return self._feed.log

    def _apply_tombstone(
        self, user_id: str | None = None, restaurant_id: str = "", photo_id: str = ""
    ) -> replies.Deleted:
        model_cache = self._model_cache()
        key = "" if user_id is None else model_cache.store.user_key(user_id)
        tombstone = Tombstone(key, normalised_id(restaurant_id), normalised_id(photo_id))
        writes.apply_tombstone(model_cache.home, model_cache.store, tombstone)
        return replies.Deleted(**self.catch_up())
