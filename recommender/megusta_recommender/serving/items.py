"""Rows and figures as the items of a reply, each with the photo that should appeal most."""

from collections.abc import Sequence

from msgspec.structs import astuple

from megusta_recommender.data.ids import normalised_id
from megusta_recommender.model.arrays import Floats
from megusta_recommender.model.model import Ranked
from megusta_recommender.replies import Item, Score
from megusta_recommender.serving.diners import Diner, together
from megusta_recommender.serving.snapshot import Snapshot


def scores_of(restaurant_ids: list[str], figures: Ranked, threshold: float | None) -> list[Score]:
    """In `figures`, which may be padded, -1 is an unknown restaurant."""
    items = []
    for restaurant_id, row, score, relevance in zip(
        map(normalised_id, restaurant_ids), *(each.tolist() for each in figures), strict=False
    ):
        if row < 0 or threshold is None:
            items.append(Score(restaurant_id, None, None, None if row < 0 else relevance))
        else:
            items.append(Score(restaurant_id, score, score >= threshold, relevance))
    return items


def items_of(snapshot: Snapshot, ranked: Ranked, diners: Sequence[Diner]) -> list[Item]:
    threshold, rows = snapshot.model.threshold, ranked.rows.tolist()
    photo_ids = _best_photos(snapshot, rows, diners)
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


def _best_photos(snapshot: Snapshot, rows: list[int], diners: Sequence[Diner]) -> list[str | None]:
    albums, taste = snapshot.albums, None
    best: list[str | None] = [None] * len(rows)
    for number, (pictures, looks) in enumerate(() if albums.are_empty else map(albums.of, rows)):
        if len(pictures) > 1:
            taste = _taste(snapshot, diners) if taste is None else taste
            best[number] = albums.photo_id(pictures[looks.dot(taste).argmax()])
        elif pictures:
            best[number] = albums.photo_id(pictures[0])
    return best


def photos_by_appeal(snapshot: Snapshot, row: int, diner: Diner) -> list[str]:
    pictures, looks = snapshot.albums.of(row)
    order = (-looks.dot(_taste(snapshot, [diner]))).argsort(kind="stable")
    return [snapshot.albums.photo_id(pictures[number]) for number in order]


def _taste(snapshot: Snapshot, diners: Sequence[Diner]) -> Floats:
    return snapshot.model.look_taste(together(diners)[0])
