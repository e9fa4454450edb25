"""Rows and figures as the items of a reply, each with the photo that should appeal most."""

from collections.abc import Sequence

from megusta_recommender.model.arrays import Floats
from megusta_recommender.replies import Item
from megusta_recommender.serving.diners import Diner
from megusta_recommender.serving.ranking import Ranked
from megusta_recommender.serving.snapshot import Snapshot


def items_of(snapshot: Snapshot, ranked: Ranked, diners: Sequence[Diner]) -> list[Item]:
    threshold, rows = snapshot.model.threshold, ranked.rows.tolist()
    items = [
        Item(
            restaurant_id=place.restaurant_id,
            name=place.name,
            latitude=place.latitude,
            longitude=place.longitude,
            categories=place.categories,
            city=place.city,
            price=place.price,
            hours=place.hours,
            score=None if threshold is None else score,
            like=None if threshold is None else score >= threshold,
            relevance=relevance,
        )
        for place, score, relevance in zip(
            map(snapshot.restaurant, rows), ranked.score.tolist(), ranked.relevance.tolist(), strict=True
        )
    ]
    if snapshot.has_photos:
        taste = None
        for item, (pictures, looks) in zip(items, map(snapshot.album, rows), strict=True):
            if len(pictures) > 1:
                taste = _taste(snapshot, diners) if taste is None else taste
                item.photo_id = snapshot.photo_id(pictures[looks.dot(taste).argmax()])
            elif pictures:
                item.photo_id = snapshot.photo_id(pictures[0])
    return items


def photos_by_appeal(snapshot: Snapshot, row: int, diner: Diner) -> list[str]:
    pictures, looks = snapshot.album(row)
    order = (-looks.dot(_taste(snapshot, [diner]))).argsort(kind="stable")
    return [snapshot.photo_id(pictures[number]) for number in order]


def _taste(snapshot: Snapshot, diners: Sequence[Diner]) -> Floats:
    first, *others = (snapshot.model.look_taste(diner.history) for diner in diners)
    return sum(others, first)
