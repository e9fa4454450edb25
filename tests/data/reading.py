"""What the tests of the reader share."""

import json
import math
from datetime import date, timedelta

from typer.testing import CliRunner

from megusta.commands.check import app
from megusta_recommender.data.options import ReadOptions
from megusta_recommender.data.reader import read_data


def read_text(folder, text, **options):
    """Reads `folder` as DATA, with `text` for its reviews."""
    (folder / "reviews.csv").write_bytes(text.encode())
    return read_data(folder, ReadOptions(**options))


def reviews_of(dataset):
    reviews = dataset.reviews
    return [
        (
            dataset.user_ids[user],
            dataset.restaurants[restaurant].restaurant_id,
            None if math.isnan(rating) else float(rating),
            None if math.isnan(day) else str(date(1970, 1, 1) + timedelta(day)),
        )
        for user, restaurant, rating, day in zip(
            reviews.user, reviews.restaurant, reviews.rating, reviews.day, strict=True
        )
    ]


def photos_of(dataset):
    photos = dataset.photos
    return [
        (dataset.restaurants[restaurant].restaurant_id, name, dataset.user_ids[user] if user >= 0 else None)
        for name, restaurant, user in zip(photos.ids, photos.restaurant, photos.user, strict=True)
    ]


def check(*arguments):
    """Runs `megusta check --json` in this process, and returns what it prints."""
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)
