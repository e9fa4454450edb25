"""Ratings and their scale. Stars and words are understood; any other scale has to be given."""

import re

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.data.dataset import RatingScale
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.options import ReadOptions
from megusta_recommender.data.tables.columns import plain
from megusta_recommender.data.tables.table import Table
from megusta_recommender.data.values import NUMBER, number

LIKES = ("like", "liked", "true", "t", "yes", "y", "up", "thumbs up", "thumbs_up", "positive", "👍")
DISLIKES = (
    "dislike",
    "disliked",
    "false",
    "f",
    "no",
    "n",
    "down",
    "thumbs down",
    "thumbs_down",
    "negative",
    "👎",
)
WORDS = dict.fromkeys(LIKES, 1.0) | dict.fromkeys(DISLIKES, 0.0)
STARS = (RatingScale(1, 5, 4), RatingScale(0.5, 5, 4), RatingScale(10, 50, 40), RatingScale(5, 50, 40))
TOP_EXPECTED_FROM = 30  # ratings; this many with none above 4 suggest a scale that ends there


def read_ratings(table: Table, options: ReadOptions) -> tuple[NDArray[np.float32], RatingScale]:
    """NaN is a visit without a rating."""
    if "rating" not in table.columns and "rating" not in options.columns:
        _refuse_overlooked(table)
    cells = table.cells("rating")
    ratings, unreadable = cells.numbers(_rating, np.float32)
    worded = (
        cells.by_row(np.array([text.casefold() in WORDS for text in cells.texts.to_pylist()])) & table.kept
    )
    rated = ~np.isnan(ratings) & table.kept
    if np.count_nonzero(worded) > np.count_nonzero(rated):
        verdicts, unreadable = cells.numbers(WORDS.get, np.float32)
        table.refuse(unreadable, "rating", "is neither a like nor a dislike, as the other ratings are")
        table.report.meanings["rating"] = "like or dislike"
        scale = _given(options) if options.scale else RatingScale(0, 1, 1)
        return np.float32(scale.low) + verdicts * np.float32(scale.high - scale.low), scale

    table.refuse(unreadable, "rating", "is not a rating. Write a number, or leave it empty for a visit")
    if options.scale:
        scale = _given(options)
        outside = (ratings < np.float32(scale.low)) | (ratings > np.float32(scale.high))
        table.refuse(outside, "rating", f"is outside the scale of {scale.low:g} to {scale.high:g}")
    elif rated.any():
        scale = _inferred(table, ratings, options.like_from)
    else:
        return ratings, RatingScale()
    table.report.meanings["rating"] = f"{scale.low:g} to {scale.high:g}, a like from {scale.like_from:g}"
    return ratings, scale


def _rating(text: str) -> float | None:
    if re.fullmatch("[★⭐]{1,5}☆*", stars := text.replace("\ufe0f", "")):
        return len(stars.rstrip("☆"))
    spelled = re.fullmatch(rf"({NUMBER})(?: ?(?:/|of|out of) ?5)? ?(?:stars?|bubbles?|★)?", text)
    value = number(spelled[1]) if spelled else None
    return value if value is not None and abs(value) < 1e9 else None


def _given(options: ReadOptions) -> RatingScale:
    assert options.scale
    low, high = options.scale
    like_from = options.like_from
    if like_from is None:
        like_from = next((one.like_from for one in STARS if (one.low, one.high) == (low, high)), None)
    if like_from is None:
        raise DataError(f"Say with --like-from which rating from {low:g} to {high:g} is the lowest like.")
    if not -np.inf < low < like_from <= high < np.inf:
        raise DataError(f"--like-from {like_from:g} must be above {low:g} and at most {high:g}, by --scale.")
    return RatingScale(low, high, like_from)


def _inferred(table: Table, ratings: NDArray[np.float32], like_from: float | None) -> RatingScale:
    rated = ratings[~np.isnan(ratings) & table.kept]
    low, high = float(str(rated.min())), float(str(rated.max()))  # by str, 4.1 does not become 4.0999999
    for stars in STARS:
        fits = stars.low <= low and high <= stars.high and (stars.high == 5 or not (rated % 5).any())
        reaches = high > stars.like_from or (high == stars.like_from and len(rated) < TOP_EXPECTED_FROM)
        if fits and reaches and (like_from is None or stars.low < like_from <= stars.high):
            return RatingScale(stars.low, stars.high, stars.like_from if like_from is None else like_from)

    heading = table.report.columns["rating"]
    if like_from is None and plain(heading) in ("like", "liked") and np.isin(rated, (-1, 0, 1)).all():
        return RatingScale(min(low, 0), 1, 1)
    if like_from is not None and low < like_from <= high:
        return RatingScale(low, high, like_from)

    lowest, highest = (
        table.where(int(((ratings == np.float32(end)) & table.kept).argmax())) for end in (low, high)
    )
    found = f"{table.name}: {heading!r} runs from {low:g} ({lowest}) to {high:g} ({highest})"
    if like_from is not None:
        raise DataError(
            f"{found}, so --like-from {like_from:g} makes {'every' if like_from <= low else 'no'} "
            "rating a like. If that is right, give the ends of the scale too, with --scale LOW HIGH."
        )
    raise DataError(
        f"{found}, which is not a scale of 1 to 5 or 10 to 50. Give the threshold, the lowest rating that "
        "is a like, with --like-from RATING. If these are not ratings, --column rating= makes each a visit."
    )


def _refuse_overlooked(table: Table) -> None:
    """Training on visits alone because the ratings go by an unusual name would be a silent loss."""
    for name in table.report.unread:
        if re.search(r"(?<!ope)rating|stars|score", plain(name)):
            raise DataError(
                f"{table.name}: is {name!r} the rating? Say so with --column 'rating={name}', "
                "or take each row as a visit with --column rating=."
            )
