"""Lists for many users, a batch at a time and on every core."""

import os
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from megusta_embeddings.threads import in_threads
from megusta_recommender.model.arrays import Mask
from megusta_recommender.model.model import Ranked
from megusta_recommender.requests import RecommendationsRequest
from megusta_recommender.serving.diners import Diner, together
from megusta_recommender.serving.directory import USERS_AT_ONCE
from megusta_recommender.serving.diversity import opening_chain, varied
from megusta_recommender.serving.ranking import list_of, offered
from megusta_recommender.serving.snapshot import Snapshot

THREADS = min(os.cpu_count() or 1, 4)  # more would wait for the one that looks users up


class Lists(NamedTuple):
    snapshot: Snapshot
    user_ids: tuple[str, ...]
    diners: tuple[Diner, ...]
    ranked: Ranked  # [users, at most `limit`]


def in_batches(
    snapshot: Snapshot, everyone: Iterator[tuple[str, Diner]], request: RecommendationsRequest
) -> Iterator[Lists]:
    allowed = snapshot.allowed(request)
    batches = iter(lambda: list(islice(everyone, USERS_AT_ONCE)), [])
    return in_threads(lambda batch: _lists(snapshot, batch, request, allowed), batches, THREADS)


def _lists(
    snapshot: Snapshot, batch: list[tuple[str, Diner]], request: RecommendationsRequest, allowed: Mask | None
) -> Lists:
    user_ids, diners = zip(*batch, strict=True)
    model, (histories, users) = snapshot.model, together(diners)
    ranked = model.predict(histories, users, offered(model, histories, request, allowed), request.limit)
    for person, chains in enumerate(model.catalogue.chain[ranked.rows].tolist()):
        if request.diversity or opening_chain(chains) >= 0:
            own = varied(snapshot, list_of(ranked, person), [diners[person]], request, allowed)
            for column, figures in zip(ranked, own, strict=True):
                column[person, : len(figures)] = figures
    return Lists(snapshot, user_ids, diners, ranked)
