"""The one restaurant where DATA's ids become row numbers."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from megusta_recommender.data.dataset import Dataset, Photos, Restaurant, Reviews
from megusta_recommender.data.photos import Photo
from megusta_recommender.data.reviews import ReviewRows


def numbered(rows: ReviewRows, listed: dict[str, Restaurant], photos: list[Photo]) -> Dataset:
    reviews = rows.reviews
    authors = [photo.user_id or None for photo in photos]
    pictured = [photo.restaurant_id for photo in photos]
    user_ids, user, photo_user = _rows(rows.users.texts, reviews.user, authors)
    restaurant_ids, restaurant, photo_restaurant = _rows(
        rows.restaurants.texts, reviews.restaurant, [*pictured, *listed]
    )
    return Dataset(
        user_ids,
        [listed.get(one) or Restaurant(one) for one in restaurant_ids],
        Reviews(user, restaurant, reviews.rating, reviews.day),
        Photos(
            [photo.photo_id for photo in photos],
            [photo.path.absolute() for photo in photos],
            photo_restaurant[: len(photos)],
            photo_user,
        ),
        rows.scale,
    )


def _rows(
    ids: pa.Array, codes: NDArray[np.int32], others: Sequence[str | None]
) -> tuple[list[str], NDArray[np.int32], NDArray[np.int32]]:
    """The sorted ids that `codes` use or `others` add, and the row of each of both; -1 for None."""
    used = np.zeros(len(ids), bool)
    used[codes] = True
    names, more = ids.filter(used), pa.array(others, pa.string())
    rows = np.cumsum(used, dtype=np.int32) - 1
    if more.null_count == len(more):
        return names.to_pylist(), rows[codes], np.full(len(more), -1, np.int32)
    merged = pa.concat_arrays([names, more.drop_null()]).unique().sort()
    rows[used] = pc.index_in(names, merged).to_numpy()
    return merged.to_pylist(), rows[codes], pc.index_in(more, merged).fill_null(-1).to_numpy()
