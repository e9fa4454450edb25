"""All that is held on a user, in the terms in which it was given."""

import math
from datetime import UTC, datetime, timedelta

from megusta_recommender.replies import Review
from megusta_recommender.serving.diners import Diner, as_given
from megusta_recommender.serving.snapshot import Snapshot
from megusta_recommender.store.records import SECONDS_A_DAY, LiveReview, Opinion

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def held_reviews(snapshot: Snapshot, diner: Diner, stored: list[LiveReview]) -> list[Review]:
    """The diner's history, and what the model does not see of the store's: dates, or whole restaurants."""
    history, scale = diner.history, snapshot.version.scale
    opinions = {
        snapshot.restaurant(place).restaurant_id: Opinion(rating, day)
        for place, rating, day in zip(
            history.place.tolist(), diner.ratings.tolist(), history.day.tolist(), strict=True
        )
    }
    for review in stored:
        opinions[review.restaurant_id] = review.over(opinions.get(review.restaurant_id), scale, dated=True)
    reviews = []
    for restaurant_id, (rating, day) in opinions.items():
        row = snapshot.listed_row(restaurant_id)
        date = None if math.isnan(day) else _EPOCH + timedelta(seconds=round(day * SECONDS_A_DAY))
        reviews.append(
            Review(restaurant_id, snapshot.restaurant(row).name if row >= 0 else None, as_given(rating), date)
        )
    return sorted(reviews, key=lambda review: (review.date is not None, review.date))
