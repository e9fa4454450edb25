"""Keeps the pools of restaurants that are being explored in step with the evidence on them."""

import math
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import blake2b

from megusta_common.errors import StoreUnavailable
from megusta_recommender.core.row_sets import RowSet
from megusta_recommender.core.row_values import RowValues
from megusta_recommender.data.dataset import today
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.live.sync import LiveStore
from megusta_recommender.ranking.exploration import (
    LITTLE_KNOWN_DINERS,
    NEW_DAYS,
    NEW_DINERS,
    Pool,
    Slots,
    merit_of,
)
from megusta_recommender.store.list_log import USUAL
from megusta_recommender.store.outcomes import Evidence, exploration_evidence

REFRESH_SECONDS = 2.0  # at least, between two readings of the evidence
REFRESH_SHARE = 0.005  # of the time, at most, that goes on reading it


class Explorer:
    """Says which slots of a user's list go to exploration. Threads may share one."""

    def __init__(self, store: LiveStore) -> None:
        self._store, self._refreshing = store, threading.Lock()
        self._evidence: Mapping[str, Evidence] = {}
        self._pools: dict[str, tuple[object, Sequence[Pool]]] = {}  # by version, with their `id_hashes`
        self._due = 0.0

    def slots(self, snapshot: Snapshot, user_id: str, day: float, start: int, stop: int) -> list[Slots]:
        """Returns the slots from index `start` up to `stop`. A user's are always at the same indices."""
        if not (pools := self._pools_of(snapshot)):
            return []
        hashed, found = int.from_bytes(blake2b(user_id.encode(), digest_size=7).digest()), []
        for pool in pools:
            if indices := pool.slots(hashed / 2**56, start, stop):
                found.append(Slots(pool, indices, (hashed + math.floor(day) * 0x9E3779B1) % 2**31))
        return found

    def _pools_of(self, snapshot: Snapshot) -> Sequence[Pool]:
        if time.monotonic() >= self._due and self._refreshing.acquire(blocking=False):
            try:
                self._refresh(snapshot)
            finally:
                self._refreshing.release()
        built_for, pools = self._pools.get(snapshot.version.name, (None, ()))
        if built_for is not snapshot.id_hashes:  # which are made anew with each change to the catalogue
            pools = _build_pools(snapshot, self._evidence)
            self._pools[snapshot.version.name] = snapshot.id_hashes, pools
        return pools

    def _refresh(self, snapshot: Snapshot) -> None:
        began = time.thread_time()
        with suppress(StoreUnavailable), self._store.primary().reading() as connection:
            self._evidence = exploration_evidence(connection, _new_ids(snapshot))
        self._pools = {snapshot.version.name: (snapshot.id_hashes, _build_pools(snapshot, self._evidence))}
        self._due = time.monotonic() + max(REFRESH_SECONDS, (time.thread_time() - began) / REFRESH_SHARE)


def _new_ids(snapshot: Snapshot) -> list[str]:
    """A restaurant that was put is as old as that, whenever a training first found it."""
    openings, earliest = {**snapshot.version.openings, **snapshot.controls.openings}, today() - NEW_DAYS
    return [id_ for id_, day in openings.items() if day >= earliest]


def _build_pools(snapshot: Snapshot, evidence: Mapping[str, Evidence]) -> list[Pool]:
    """Returns the pool of new restaurants and that of the little known, where they have slots and members."""
    settings, tallies, size = snapshot.controls.settings, snapshot.tallies, len(snapshot)
    usual = evidence.get(USUAL, Evidence())
    usual_rate = usual.responses / max(usual.shown, 1)
    tried = {row: own for id_, own in evidence.items() if (row := snapshot.row(id_)) >= 0}
    merits = {row: merit_of(own.shown, own.responses, usual_rate) for row, own in tried.items()}
    diners = {row: max(tallies.diners_of(row), own.diners) for row, own in tried.items()}
    new = [row for row in map(snapshot.row, _new_ids(snapshot)) if row >= 0]
    known = [row for row, own in tried.items() if diners[row] + own.responses >= LITTLE_KNOWN_DINERS]
    still_new = [row for row in new if diners.get(row, tallies.diners_of(row)) < NEW_DINERS]
    little_known = tallies.with_fewer_diners(LITTLE_KNOWN_DINERS).grown_to(size).without(new + known)
    in_vain, merit = [row for row, own in merits.items() if math.isnan(own)], RowValues(merits, 0.0)
    members = (
        (settings.new_share, RowSet.of(still_new, size).without(in_vain)),
        (settings.little_known_share, little_known.without(in_vain)),
    )
    pools = [Pool(share, own, own.count(), merit, snapshot.id_hashes.take) for share, own in members]
    return [pool for pool in pools if pool.share and pool.size]
