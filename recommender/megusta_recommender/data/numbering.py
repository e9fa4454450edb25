"""Turns DATA's ids into row numbers, which happens nowhere else."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from megusta_recommender.data.dataset import Dataset, Photos, RatingScale, Restaurant, Reviews
from megusta_recommender.data.photos import Photo
from megusta_recommender.data.reviews import JoinedEvents


def build_dataset(
    rows: JoinedEvents, scale: RatingScale, listed: dict[str, Restaurant], photos: list[Photo]
) -> Dataset:
    """Numbers the users and the restaurants that anything names, in the order of their ids."""
    reviews, texts = rows.reviews, rows.texts
    authors = [photo.user_id or None for photo in photos]
    photographed = [photo.restaurant_id for photo in photos]
    user_ids, user_rows, photo_user = _number_ids(rows.user_ids, rows.events.user, authors)
    restaurant_ids, restaurant_rows, photo_restaurant = _number_ids(
        rows.restaurant_ids, rows.events.restaurant, [*photographed, *listed]
    )
    counting = Reviews(**vars(reviews.renumbered(user_rows, restaurant_rows)))
    return Dataset(
        user_ids,
        [listed.get(id_) or Restaurant(id_) for id_ in restaurant_ids],
        counting if rows.events is reviews else rows.events.renumbered(user_rows, restaurant_rows),
        counting,
        Photos(
            [photo.photo_id for photo in photos],
            [photo.path.absolute() for photo in photos],
            photo_restaurant[: len(photos)],
            photo_user,
        ),
        scale,
        replace(texts, user=user_rows[texts.user], restaurant=restaurant_rows[texts.restaurant]),
    )


def _number_ids(
    ids: pa.Array, codes: NDArray[np.int32], others: Sequence[str | None]
) -> tuple[list[str], NDArray[np.int32], NDArray[np.int32]]:
    """Returns the sorted ids that `codes` use or `others` add, and the row of each code and of each other.

    An entry of `others` that is None gets -1.
    """
    used = np.zeros(len(ids), bool)
    used[codes] = True
    names, more = ids.filter(used), pa.array(others, pa.string())
    rows = np.cumsum(used, dtype=np.int32) - 1
    if more.null_count == len(more):
        return names.to_pylist(), rows, np.full(len(more), -1, np.int32)
    merged = pa.concat_arrays([names, more.drop_null()]).unique().sort()
    rows[used] = pc.index_in(names, merged).to_numpy()
    return merged.to_pylist(), rows, pc.index_in(more, merged).fill_null(-1).to_numpy()
