"""Gives DATA as pandas frames, just as training reads it."""

from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np
import pandas as pd

from megusta_recommender.data.dataset import KINDS, SECONDS_A_DAY, Dataset, Events, Restaurant, is_like
from megusta_recommender.data.diagnostics import Cost, advice, training_warnings
from megusta_recommender.data.report import ReadReport


@dataclass(frozen=True, repr=False)
class Tables:
    reviews: pd.DataFrame  # user_id, restaurant_id, rating, like, date (UTC)
    events: pd.DataFrame  # user_id, restaurant_id, type, rating, date (UTC): the reviews and all else
    restaurants: pd.DataFrame  # the columns of restaurants.csv
    photos: pd.DataFrame  # path, restaurant_id, photo_id, and user_id if it came with a review
    findings: list[str]  # what `megusta check` says

    @classmethod
    def of(cls, dataset: Dataset, report: ReadReport) -> Self:
        reviews, events, photos = dataset.reviews, dataset.events, dataset.photos
        restaurants = pd.DataFrame(
            map(msgspec.structs.astuple, dataset.restaurants), columns=list(Restaurant.__struct_fields__)
        )
        user_ids = np.array([*dataset.user_ids, None], object)
        restaurant_ids = restaurants.restaurant_id.to_numpy()
        liked = pd.arrays.BooleanArray(
            is_like(dataset.scale.centred(reviews.rating)), np.isnan(reviews.rating)
        )

        def frame(rows: Events, **columns: object) -> pd.DataFrame:
            ids = {"user_id": user_ids[rows.user], "restaurant_id": restaurant_ids[rows.restaurant]}
            return pd.DataFrame(
                ids | columns | {"date": pd.to_datetime(np.round(rows.day * SECONDS_A_DAY), unit="s")}
            )

        return cls(
            frame(reviews, rating=reviews.rating, like=liked),
            frame(events, type=np.array(KINDS, object)[events.kind], rating=events.rating),
            restaurants,
            pd.DataFrame(
                {
                    "path": [str(path) for path in photos.paths],
                    "restaurant_id": restaurant_ids[photos.restaurant],
                    "photo_id": photos.ids,
                    "user_id": user_ids[photos.user],
                }
            ),
            [*report.lines(), str(Cost.of(dataset)), *advice(dataset), *training_warnings(dataset)],
        )

    def __repr__(self) -> str:
        return "\n".join(self.findings)
