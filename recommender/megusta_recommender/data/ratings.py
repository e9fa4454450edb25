"""Reads ratings and their scale. Stars and words are understood, and any other scale has to be given."""

import math
import re
import shlex
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.data.columns import alphanumeric, match_columns
from megusta_recommender.data.dataset import RatingScale
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.formats.cells import Cells
from megusta_recommender.data.formats.table import Mask, Table
from megusta_recommender.data.layouts import EVENT_VALUE
from megusta_recommender.data.options import ReadOptions
from megusta_recommender.data.values import NUMBER, fold_case, parse_number

Ratings = NDArray[np.float32]

LIKES = ("like", "liked", "likes", "thumbsup", "upvote", "positive", "👍")
DISLIKES = ("dislike", "disliked", "dislikes", "thumbsdown", "downvote", "negative", "👎")
VERDICTS = dict.fromkeys(LIKES, 1.0) | dict.fromkeys(DISLIKES, 0.0)
# Among numbers these would be ambiguous: "no" may mean that there is no rating.
ANSWERS = dict.fromkeys(("true", "t", "yes", "y", "up"), 1.0)
ANSWERS |= dict.fromkeys(("false", "f", "no", "n", "down"), 0.0)
UNRATED = ("read", "view", "click", "visit", "order", "star_rating_unspecified")
RATED_EVENT = re.compile(r".*rating|rate[ds]?|review(ed|s)?")  # a type whose event's value is a rating
RATING_TEXT = re.compile(rf"(?:rated )?({NUMBER})(?: ?(?:/|of|out of) ?5)?[ _]?(?:stars?|bubbles?|★)?")
NUMBER_WORDS = {"one": "1", "two": "2", "three": "3", "four": "4", "five": "5"}
STARS = (RatingScale(1, 5, 4), RatingScale(0.5, 5, 4), RatingScale(10, 50, 40), RatingScale(5, 50, 40))
TOP_EXPECTED_FROM = 30  # ratings; this many with none above 4 suggest a scale that ends there
MOST_UNRATED = 5  # words that an error offers to take as no rating


def read_ratings(
    tables: Sequence[Table], visited: Sequence[Mask], options: ReadOptions
) -> tuple[list[Ratings], RatingScale]:
    """Returns each table's ratings, with NaN for none, and the scale, which the first rated table shows.

    Only the rows that `visited` marks have ratings. A like is the top of the scale, and a dislike its bottom.
    """
    parsed = [_parse(table, rows, options) for table, rows in zip(tables, visited, strict=True)]
    rated = [
        (table, ratings)
        for table, (ratings, _) in zip(tables, parsed, strict=True)
        if (~np.isnan(ratings) & table.kept).any()
    ]
    if options.scale:
        scale = _scale_from_options(options)
    elif rated:
        scale = _infer_scale(*rated[0], options.like_from)
    else:
        scale = RatingScale() if all(verdicts is None for _, verdicts in parsed) else RatingScale(0, 1, 1)

    ends = f"{scale.low:g} to {scale.high:g}"
    for table, ratings in rated:
        why = f"is outside the scale of {ends}"
        if not options.scale and table is not rated[0][0]:
            flag = table.schema.flag("rating", "")
            remedy = f"that {rated[0][0].name} has. Convert it, or let {flag} leave it out"
            why = f"{why} {remedy}" + ". If 0 stands for no rating, --unrated 0 says so" * (0 in ratings)
            if (
                len(given := ratings[~np.isnan(ratings)]) >= TOP_EXPECTED_FROM
                and given.max() <= scale.high / 2
            ):
                table.refuse(
                    ratings == given.max(),
                    "rating",
                    f"is the highest, far below the scale of {ends} {remedy}",
                )
        table.refuse((ratings < np.float32(scale.low)) | (ratings > np.float32(scale.high)), "rating", why)
        table.report.meanings["rating"] = f"{ends}, a like from {scale.like_from:g}"
    for table, (ratings, verdicts) in zip(tables, parsed, strict=True):
        if verdicts is None:
            continue
        worded = np.isnan(ratings) & ~np.isnan(verdicts)
        ratings[worded] = np.where(verdicts[worded], scale.high, scale.low)
        if rated:
            table.note(worded, f"a like as {scale.high:g}, or a dislike as {scale.low:g}")
        else:
            table.report.meanings["rating" if "rating" in table.positions else "type"] = "like or dislike"
    return [ratings for ratings, _ in parsed], scale


def _parse(table: Table, visited: Mask, options: ReadOptions) -> tuple[Ratings, Ratings | None]:
    """Returns the ratings that are numbers, and the verdicts."""
    cells, stated = table.cells("rating"), visited
    ratings, unreadable = cells.numbers(partial(rating_in, unrated=options.unrated), np.float32)
    if "type" in table.positions and match_columns(EVENT_VALUE, [table.report.columns.get("rating", "")]):
        rated_events = table.cells("type").numbers(is_rated_event)[0] == 1
        if rated_events.any():  # the value of any other event is something else, such as an order's total
            stated = visited & rated_events
    ratings[~stated] = np.nan
    verdicts = _verdicts(table, cells, ratings, unreadable & stated)
    return ratings, verdicts if verdicts is None else np.where(visited, verdicts, np.float32(np.nan))


def rating_in(text: str, unrated: Sequence[str] = ()) -> float | None:
    """Returns the number in a case-folded text, NaN if it stands for no rating, and else None."""
    nothing = [fold_case(word).strip() for word in unrated]
    if text in UNRATED or text in nothing:
        return math.nan
    if re.fullmatch("[★⭐]{1,5}☆*", stars := text.replace("\ufe0f", "")):
        return len(stars.rstrip("☆"))
    text = re.sub("^[a-z]+", lambda word: NUMBER_WORDS.get(word[0], word[0]), text)
    spelled = RATING_TEXT.fullmatch(text)
    value = parse_number(spelled[1]) if spelled else None
    if value is None or abs(value) >= 1e9:
        return None
    return math.nan if value in map(parse_number, nothing) else value


def verdict_in(text: str) -> float | None:
    """Returns 1 for a word for a like, 0 for a dislike, and else None."""
    return VERDICTS.get(alphanumeric(text))


def answer_in(text: str) -> float | None:
    """Returns 1 for a like or a yes, 0 for a dislike or a no, and else None."""
    return ANSWERS.get(alphanumeric(text), verdict_in(text))


def is_rated_event(event_type: str) -> bool:
    return bool(RATED_EVENT.fullmatch(alphanumeric(event_type)))


def _verdicts(table: Table, cells: Cells, ratings: Ratings, unreadable: Mask) -> Ratings | None:
    """Returns 1 for a like and 0 for a dislike, in words or as an event's type, or None if there is none.

    It refuses any other rating that is not a number.
    """
    verdicts = None
    if (unreadable & table.kept).any():
        rated = ~np.isnan(ratings) & table.kept
        verdicts, _ = cells.numbers(answer_in, np.float32)
        if np.count_nonzero(~np.isnan(verdicts) & unreadable & table.kept) > np.count_nonzero(rated):
            unreadable, why = unreadable | rated, "is neither a like nor a dislike, as the other ratings are"
        else:
            verdicts, why = cells.numbers(verdict_in, np.float32)[0], "is not a rating"
        verdicts[~unreadable] = np.nan
        strays = unreadable & np.isnan(verdicts) & table.kept
        words = cells.texts.take(np.unique(cells.codes[strays])).to_pylist()
        flags = " ".join(f"--unrated {shlex.quote(word)}" for word in words)
        remedy = f"Correct it, or let {flags} make it a visit without a rating"
        if len(words) > MOST_UNRATED or len(flags) > 200:
            remedy = f"If these are not ratings, {table.schema.flag('rating', '')} makes each a visit"
        table.refuse(strays, "rating", f"{why}. {remedy}")
    if "type" in table.positions and table.schema.mapping.get("rating") != "":
        typed, _ = table.cells("type").numbers(verdict_in, np.float32)
        if not np.isnan(typed).all():
            return typed if verdicts is None else np.where(np.isnan(verdicts), typed, verdicts)
    return verdicts


def _scale_from_options(options: ReadOptions) -> RatingScale:
    assert options.scale
    low, high = options.scale
    like_from = options.like_from
    if like_from is None:
        like_from = next((one.like_from for one in STARS if (one.low, one.high) == (low, high)), None)
    if like_from is None:
        raise DataError(
            f"Say which rating from {low:g} to {high:g} is the lowest like, "
            f"as --like-from {_likely_threshold(low, high):g} does."
        )
    if not -np.inf < low < like_from <= high < np.inf:
        raise DataError(
            f"The lowest like, {like_from:g}, must be above {low:g} and at most {high:g}, the scale's ends."
        )
    return RatingScale(low, high, like_from)


def _infer_scale(table: Table, ratings: Ratings, like_from: float | None) -> RatingScale:
    """Returns the scale that the ratings show, or asks for it where they are not stars."""
    rated = ratings[~np.isnan(ratings) & table.kept]
    low, high = float(str(rated.min())), float(str(rated.max()))  # by str, 4.1 does not become 4.0999999
    for stars in STARS:
        fits = stars.low <= low and high <= stars.high and (stars.high == 5 or not (rated % 5).any())
        reaches = high > stars.like_from or (high == stars.like_from and len(rated) < TOP_EXPECTED_FROM)
        if fits and reaches and (like_from is None or stars.low < like_from <= stars.high):
            return RatingScale(stars.low, stars.high, stars.like_from if like_from is None else like_from)

    heading = table.report.columns["rating"]
    if like_from is None and alphanumeric(heading) in ("like", "liked") and np.isin(rated, (-1, 0, 1)).all():
        return RatingScale(min(low, 0), 1, 1)
    if like_from is not None and low < like_from <= high:
        return RatingScale(low, high, like_from)

    lowest, highest = (
        table.where(int(((ratings == np.float32(end)) & table.kept).argmax())) for end in (low, high)
    )
    found = f"{table.name}: {heading!r} runs from {low:g} ({lowest}) to {high:g} ({highest})"
    if like_from is not None:
        raise DataError(
            f"{found}, so a like from {like_from:g} makes {'every' if like_from <= low else 'no'} "
            "rating a like. If that is right, give the ends of the scale too, "
            f"as --scale {min(low, like_from - 1):g} {max(high, like_from):g} does."
        )
    threshold = f"--like-from {_likely_threshold(low, high):g}"
    if low == high:
        threshold += f" --scale {low - 1:g} {high:g}"
    stars_too = " If they are stars, --scale 1 5 says so." * (1 <= low <= high <= 5)
    if low == 0 and high == 5 and not ((rated > 0) & (rated < 0.5)).any():
        stars_too = " If 0 stands for no rating, --unrated 0 says so."
    raise DataError(
        f"{found}, which is not a scale of 1 to 5 or 10 to 50. Give the lowest rating that is a like, as "
        f"{threshold} does.{stars_too} If these are not ratings, {table.schema.flag('rating', '')} "
        "makes each a visit."
    )


def _likely_threshold(low: float, high: float) -> float:
    """Returns an example for a message: the whole number that 4 is among 1 to 5."""
    return float(min(np.ceil(low + 0.7 * (high - low)), high))
