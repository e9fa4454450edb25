"""Defines `Recommender`, with one method for each request of the service, the command line and Python."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from megusta_common.errors import InvalidRequest, NotFound
from megusta_recommender.api.ab_tests import AbTestMethods
from megusta_recommender.api.bulk import ListBatch, PairScores, rank_in_batches, score_pairs
from megusta_recommender.api.catalogue import CatalogueMethods
from megusta_recommender.api.controls import ControlMethods
from megusta_recommender.api.items import build_scores, page_items
from megusta_recommender.api.lists import ListMethods
from megusta_recommender.api.monitoring import MonitoringMethods
from megusta_recommender.api.queries import build_query
from megusta_recommender.api.restaurants import RestaurantMethods
from megusta_recommender.api.users import UserMethods
from megusta_recommender.core.arrays import padded
from megusta_recommender.data.dataset import today
from megusta_recommender.live.model_cache import ModelCache
from megusta_recommender.live.receiving import photo_vector
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.registry.locations import open_home
from megusta_recommender.registry.version import REPORT, Version
from megusta_recommender.schemas import replies
from megusta_recommender.schemas.requests import (
    Id,
    RecommendationsRequest,
    ScoresRequest,
    check_arguments,
)
from megusta_recommender.store.list_log import new_request_id


class Recommender(
    ListMethods,
    RestaurantMethods,
    UserMethods,
    ControlMethods,
    AbTestMethods,
    MonitoringMethods,
    CatalogueMethods,
):
    """Answers requests from a model. Threads may share one, but a process must open its own, after any fork.

    A method with a `request` takes either that, parsed already, or its fields as keywords:

        recommender.recommend(user_id="ana", limit=5).items
    """

    @classmethod
    def open(
        cls, home: Path | str, database: str | None = None, *, verify_encoders_on_use: bool = False
    ) -> Self:
        """Answers from HOME's current version and live store, and follows both as they change.

        The encoders are most of a version's bytes. With `verify_encoders_on_use` it opens sooner, and damage
        to one is found only by a call that needs it.
        """
        opened = open_home(home, database, or_cached=True)
        opened.verifies_encoders_on_use = verify_encoders_on_use
        recommender = cls(ModelCache(opened))
        opened.follow(recommender._model_cache)
        return recommender

    @classmethod
    def of(cls, version: Version) -> Self:
        """Answers from one version as it was trained. With no store, it sees no change and takes none."""
        return cls(Snapshot.from_version(version))

    def scores(self, request: ScoresRequest | None = None, /, **fields: Any) -> replies.Scores:
        """Scores some restaurants for one user, and in the light of a photo if the request has one."""
        return self.score_batch([ScoresRequest.of(request, fields)])[0]

    def score_batch(self, requests: Sequence[ScoresRequest]) -> list[replies.Scores]:
        """Answers in one pass several requests that name the same version. One with a photo comes alone."""
        snapshot = self._snapshot(requests[0].version)
        model, photo, threshold = snapshot.model, None, snapshot.model.threshold
        profiles = [self._users.profile(snapshot, request.user_id) for request in requests]
        if requests[0].photo is not None:
            photo = model.photo_projection(photo_vector(requests[0].photo, snapshot.version)[None])
            threshold = model.threshold_given_photo
        rows = padded([list(map(snapshot.listed_row, request.restaurant_ids)) for request in requests])
        predictions, answers = model.predict(build_query(snapshot, profiles, requests, photo), rows), []
        for number, (request, profile) in enumerate(zip(requests, profiles, strict=True)):
            items = build_scores(snapshot, request, profile, predictions.take(number), threshold)
            answers.append(replies.Scores(**snapshot.stamp, personalized=profile.is_known, items=items))
        return answers

    def score_pairs(self, user_ids: Sequence[str], restaurant_ids: Sequence[str]) -> PairScores:
        """Returns, as arrays, what `scores` gives for each user with the restaurant at that position."""
        user_ids, restaurant_ids = list(user_ids), list(restaurant_ids)
        check_arguments(list[Id], user_ids=user_ids, restaurant_ids=restaurant_ids)
        snapshot = self._snapshot()
        return score_pairs(snapshot, self._users, user_ids, restaurant_ids)

    def recommend_all(
        self, limit: int = 10, user_ids: Iterable[str] | None = None, **fields: Any
    ) -> Iterator[tuple[str, replies.Items]]:
        """Yields each user's id with their list, by default for all who are known.

        It is a preview, with neither fatigue nor exploration, as those go by what is logged.
        """
        for snapshot, ids, profiles, pages, request in self.batches(limit, user_ids, **fields):
            for user_id, profile, page in zip(ids, profiles, pages, strict=True):
                query = build_query(snapshot, [profile], [request]) if request.explain else None
                reply = replies.Items(
                    **snapshot.stamp,
                    personalized=profile.is_known,
                    request_id=new_request_id(today()),
                    next=None,
                    items=page_items(snapshot, page, [profile], request, query),
                )
                yield user_id, reply

    def batches(
        self, limit: int = 10, user_ids: Iterable[str] | None = None, **fields: Any
    ) -> Iterator[ListBatch]:
        """Yields the lists of `recommend_all` as batches of arrays, for `megusta recommend` to write."""
        request = RecommendationsRequest.of(None, {**fields, "limit": limit, "history": []})
        if request.cursor is not None:
            raise InvalidRequest("Many users' lists have no pages. Give a larger `limit` - at `$.cursor`")
        snapshot = self._snapshot(request.version)
        if user_ids is None:
            return rank_in_batches(snapshot, self._users.all_profiles(snapshot), request)
        user_ids = user_ids if isinstance(user_ids, str) else list(user_ids)
        check_arguments(list[Id], user_ids=user_ids)
        return rank_in_batches(snapshot, self._users.profiles(snapshot, iter(user_ids)), request)

    def embed(self, photo: bytes, version: str | None = None) -> replies.Embedding:
        """Returns the photo's vector, from the version's encoder."""
        snapshot = self._snapshot(version)
        return replies.Embedding(**snapshot.stamp, vector=photo_vector(photo, snapshot.version).tolist())

    def overview(self, version: str | None = None) -> replies.Overview:
        """Returns the rating scale, and the cities, categories and attributes that a client can filter by."""
        snapshot = self._snapshot(version)
        trained = snapshot.version
        return replies.Overview(
            **snapshot.stamp,
            lowest_rating=trained.scale.low,
            highest_rating=trained.scale.high,
            like_from=trained.scale.like_from,
            searches_photos=trained.encoder is not None,
            cities=trained.manifest.cities,
            categories=trained.manifest.categories,
            attributes=trained.manifest.attributes,
        )

    def versions(self) -> replies.Versions:
        """Lists HOME's versions, newest first."""
        return replies.Versions(**self.catch_up(), items=self._model_cache().home.summaries())

    def report(self, version: str) -> bytes:
        """Returns the HTML report that training wrote on a version."""
        try:
            return (self._model_cache().home.folder(version) / REPORT).read_bytes()
        except FileNotFoundError:
            raise NotFound(f"Version {version} has no report.") from None
