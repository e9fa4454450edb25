"""Builds the items of a reply from the model's predictions, each with the photo that should appeal most."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import astuple, replace

from megusta_recommender.core.arrays import Floats
from megusta_recommender.core.catalogue import point_km
from megusta_recommender.core.nearness import distances_km
from megusta_recommender.core.query import Query, UserProfile
from megusta_recommender.data.ids import normalised_id
from megusta_recommender.live.photos import RestaurantPhotos
from megusta_recommender.live.snapshot import Snapshot
from megusta_recommender.ranking.explanations import explained
from megusta_recommender.ranking.feed import Page
from megusta_recommender.ranking.model import Ranked
from megusta_recommender.ranking.placement import EXPLORED, PROMOTED
from megusta_recommender.schemas.replies import Item, Score
from megusta_recommender.schemas.requests import Point, RecommendationsRequest, ScoresRequest


def build_scores(
    snapshot: Snapshot,
    request: ScoresRequest,
    profile: UserProfile,
    predictions: Ranked,
    threshold: float | None,
) -> list[Score]:
    """Pairs each id with its prediction. In `predictions`, which may be padded, row -1 is unknown."""
    if profile.preferences:
        predictions = snapshot.with_preferences(predictions, profile)
    if request.point and snapshot.has_delivery_radii:
        delivers = snapshot.delivering_to(request.point).holds(predictions.rows)
        predictions = predictions._replace(relevance=predictions.relevance * delivers)
    columns = *(column.tolist() for column in predictions), _distances(snapshot, predictions, request.point)
    items = []
    for restaurant_id, row, score, relevance, km in zip(
        map(normalised_id, request.restaurant_ids), *columns, strict=False
    ):
        if row < 0:
            items.append(Score(restaurant_id, None, None, None))
        elif threshold is None:
            items.append(Score(restaurant_id, None, None, relevance, km))
        else:
            items.append(Score(restaurant_id, score, score >= threshold, relevance, km))
    return items


def _distances(snapshot: Snapshot, ranked: Ranked, point: Point | None) -> list[float | None]:
    if not point:
        return [None] * len(ranked.rows)
    here = point_km(point.latitude, point.longitude)
    (distances,) = distances_km(
        snapshot.model.catalogue.position, ranked.rows[None].astype(np.int32), here
    ).tolist()
    return [None if math.isnan(km) else round(km, 3) for km in distances]


def build_items(
    snapshot: Snapshot,
    ranked: Ranked,
    profiles: Sequence[UserProfile],
    point: Point | None = None,
    marks: Sequence[int] = (),
) -> list[Item]:
    threshold, rows = snapshot.model.threshold, ranked.rows.tolist()
    return [
        Item(
            *facts,
            photo_id=photo_id,
            score=None if threshold is None else score,
            like=None if threshold is None else score >= threshold,
            relevance=relevance,
            distance_km=km,
            promoted=mark == PROMOTED,
            explored=mark == EXPLORED,
        )
        for facts, photo_id, mark, score, relevance, km in zip(
            map(astuple, map(snapshot.restaurant if snapshot.edited else snapshot.version.restaurant, rows)),
            _best_photos(snapshot, rows, profiles),
            marks or [0] * len(rows),
            ranked.score.tolist(),
            ranked.relevance.tolist(),
            _distances(snapshot, ranked, point),
            strict=True,
        )
    ]


def page_items(
    snapshot: Snapshot,
    page: Page,
    profiles: Sequence[UserProfile],
    request: RecommendationsRequest,
    query: Query | None,
) -> list[Item]:
    """Builds a page of recommendations. `query`, of these people alone, is read only to explain."""
    items = build_items(snapshot, page.ranked, profiles, request.point, page.marks)
    if request.explain and query and items:
        reasons, effects = zip(*explained(snapshot, profiles, query, page.ranked.rows), strict=True)
        items = with_field(with_field(items, "reasons", reasons), "effects", effects)
    return items


def with_field(items: list[Item], field: str, values: Sequence[object]) -> list[Item]:
    return [replace(item, **{field: value}) for item, value in zip(items, values, strict=True)]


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
