"""Builds the items of a reply from the model's predictions, each with the photo that should appeal most."""

import math
from collections.abc import Sequence

from msgspec.structs import astuple

from megusta_recommender.core.arrays import Floats
from megusta_recommender.core.query import Query, UserProfile
from megusta_recommender.data.ids import normalised_id
from megusta_recommender.live.photos import RestaurantPhotos
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.ranking.model import Ranked
from megusta_recommender.schemas.replies import Item, Score


def build_scores(restaurant_ids: list[str], predictions: Ranked, threshold: float | None) -> list[Score]:
    """Pairs each id with its prediction. In `predictions`, which may be padded, row -1 is unknown."""
    items = []
    for restaurant_id, row, score, relevance in zip(
        map(normalised_id, restaurant_ids), *(column.tolist() for column in predictions), strict=False
    ):
        if row < 0 or threshold is None:
            items.append(Score(restaurant_id, None, None, None if row < 0 else relevance))
        else:
            items.append(Score(restaurant_id, score, score >= threshold, relevance))
    return items


def build_items(snapshot: Snapshot, ranked: Ranked, profiles: Sequence[UserProfile]) -> list[Item]:
    threshold, rows = snapshot.model.threshold, ranked.rows.tolist()
    photo_ids = _best_photos(snapshot, rows, profiles)
    return [
        Item(
            *astuple(snapshot.restaurant(row)),
            photo_id=photo_id,
            score=None if threshold is None else score,
            like=None if threshold is None else score >= threshold,
            relevance=relevance,
        )
        for row, photo_id, score, relevance in zip(
            rows, photo_ids, ranked.score.tolist(), ranked.relevance.tolist(), strict=True
        )
    ]


def _best_photos(snapshot: Snapshot, rows: list[int], profiles: Sequence[UserProfile]) -> list[str | None]:
    live_photos, preference = snapshot.live_photos, None
    best: list[str | None] = [None] * len(rows)
    if live_photos.are_empty:
        return best
    for number, own in enumerate(map(live_photos.for_restaurant, rows)):
        if len(own.photos) > 1:
            preference = _photo_preference(snapshot, profiles) if preference is None else preference
            best[number] = live_photos.photo_id(own.photos[int(_appeal(own, preference).argmax())])
        elif own.photos:
            best[number] = live_photos.photo_id(own.photos[0])
    return best


def photos_by_appeal(snapshot: Snapshot, row: int, profile: UserProfile) -> list[str]:
    """Returns the ids of a restaurant's photos, the most appealing to this user first."""
    own = snapshot.live_photos.for_restaurant(row)
    order = (-_appeal(own, _photo_preference(snapshot, [profile]))).argsort(kind="stable")
    return [snapshot.live_photos.photo_id(own.photos[number]) for number in order]


def _appeal(own: RestaurantPhotos, preference: Floats) -> Floats:
    """Scores each photo. A menu or a receipt comes after every other, so it is a cover only if all are."""
    appeal: Floats = own.photo_features.dot(preference)
    appeal[own.is_document] = -math.inf
    return appeal


def _photo_preference(snapshot: Snapshot, profiles: Sequence[UserProfile]) -> Floats:
    return snapshot.model.features.photo_preference(Query.of_profiles(profiles))
