"""Finds the session that a list belongs to, and what the user was shown in earlier ones.

A worker reads the log once for each session, as nothing that is shown within one changes its fatigue.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from megusta_common.errors import StoreUnavailable
from megusta_recommender.live.recent_values import RecentValues
from megusta_recommender.live.request_log import RequestLog
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.live.sync import LiveStore
from megusta_recommender.ranking.fatigue import LONGEST_SESSION, SESSION_GAP, fatigue_factors
from megusta_recommender.store.list_log import IMPRESSIONS, LATEST_LISTS, decode_ids, encode_ids

MOST_SESSIONS = 10_000  # that a worker keeps, and as many older ones


@dataclass(slots=True)
class Session:
    """Holds a run of one user's lists with no long pause. Its times are days since 1970."""

    began: float
    latest: float
    fatigue: Mapping[str, float]  # by restaurant id


class Sessions:
    """Holds the sessions of the users who have asked lately. Threads may share one."""

    def __init__(self, store: LiveStore, request_log: RequestLog) -> None:
        self._store, self._request_log = store, request_log
        self._sessions = RecentValues[Session](MOST_SESSIONS)
        self._erasures: object = None

    def forget_erased(self, current: Snapshot) -> None:
        """Forgets every session if there has been a deletion, which may be an erasure or a merge."""
        if current.tombstones is not self._erasures:
            self._sessions, self._erasures = RecentValues(MOST_SESSIONS), current.tombstones

    def at(self, key: str, moment: float, is_preview: bool) -> Session:
        """Returns a user's session at this moment. A preview neither begins nor prolongs one."""
        sessions = self._sessions  # one that is replaced meanwhile takes this session with it
        session = sessions.get(key)
        if not session or not _continues(session.began, session.latest, moment):
            session = self._read(key, moment)
        if not is_preview:
            session.latest = max(session.latest, moment)
            sessions.put(key, session)
        return session

    def _read(self, key: str, moment: float) -> Session:
        if not (lists := self._lists_before(key, moment + SESSION_GAP)):
            return Session(moment, moment, {})
        began = min((began for shown, began, _ in lists if _continues(began, shown, moment)), default=moment)
        earlier = [each for each in lists if each[0] < began - SESSION_GAP]
        if len(earlier) < len(lists) == LATEST_LISTS:
            earlier = list(self._lists_before(key, began - SESSION_GAP))
        return Session(began, moment, fatigue_factors(((s, decode_ids(ids)) for _, s, ids in earlier), began))

    def _lists_before(self, key: str, before: float) -> Sequence[Any]:
        """Returns the moment, the session and the restaurants of the user's latest recommendations."""
        unwritten = self._request_log.unwritten(key)  # first, so that none is missed as it is written
        try:
            lists = self._store.primary().look_up(IMPRESSIONS, key=key, before=before)
        except StoreUnavailable:
            lists = ()
        if not unwritten:
            return lists
        own = {
            (x.moment, x.session, encode_ids(x.restaurant_ids))
            for x in unwritten
            if x.session and x.moment < before
        }
        return sorted(own.union(map(tuple, lists)), reverse=True)[:LATEST_LISTS]


def _continues(began: float, latest: float, moment: float) -> bool:
    return began - SESSION_GAP <= moment <= min(latest + SESSION_GAP, began + LONGEST_SESSION)
