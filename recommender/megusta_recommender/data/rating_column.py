"""Chooses the column that holds the reviews' own ratings, by its values as well as its name."""

import re
from enum import Enum, auto
from functools import partial

import numpy as np
from numpy.typing import NDArray

from megusta_recommender.data.agreement import FIRST_ROWS, agreement, fullest
from megusta_recommender.data.columns import alphanumeric, match_columns
from megusta_recommender.data.formats.cells import Cells
from megusta_recommender.data.formats.table import Table
from megusta_recommender.data.layouts import ABOUT_RATING, EVENT_VALUE, OF_RESTAURANT, RATING_WORDS
from megusta_recommender.data.options import ReadOptions
from megusta_recommender.data.ratings import answer_in, is_rated_event, rating_in, verdict_in
from megusta_recommender.data.values import parse_number

MANY_RESTAURANTS = 20
AVERAGE_DRIFT = 0.25  # how far an average may move between the days of one export
# Under such a name, 1 to 5 is a count, a code or somebody's average.
NOT_A_RATING = re.compile(
    r"avg|average|mean|aggregate|total|count|perscore|^num|number|qty|quantity|size|party|guests|covers|people|"
    r"persons|seats|items|id$|day|month|hour|price|cost|photos|pictures|likes|votes|useful|helpful|funny|cool|"
    rf"table|rank|position|level|tier|reviews$|visits|^{OF_RESTAURANT}(rating|stars|score)"
)


class Variation(Enum):
    """Says how a column's values vary within restaurants."""

    VARIES = auto()
    UNKNOWN = auto()  # the values could as well be ratings that happen to agree
    SEEMS_CONSTANT = auto()
    CONSTANT = auto()  # so it is the restaurant's average


def choose_rating(table: Table, users: Cells, restaurants: Cells, options: ReadOptions) -> None:
    """Chooses the column of ratings, or asks where the table leaves a doubt."""
    if not table.is_mapped("text"):  # a column called `review` may hold the stars
        table.choose_first("text", lambda at: not _look_like_ratings(table.sample(at)))
    if "rating" in table.schema.mapping:
        return
    table.choose("rating", None)
    question = partial(table.question, "rating", otherwise="takes each row as a visit")
    variation_of = partial(_variation, table, users, restaurants, scale_known=bool(options.scale))
    usual = [at for at in table.candidates.get("rating", []) if _holds_values(table, at)]
    others = [at for at in match_columns(RATING_WORDS, table.header) if at not in usual]
    agreeing = [at for at in others if _named_as_rating(table, at)]
    variations = {at: variation_of(at) for at in (*usual, *agreeing)}
    plausible = [at for at in variations if variations[at] in (Variation.VARIES, Variation.UNKNOWN)]
    values = [at for at in match_columns(EVENT_VALUE, table.header) if table.sample(at)]
    types = table.cells("type").texts.to_pylist()

    if plausible and plausible[0] not in usual:
        plausible = [at for at in plausible if variations[at] is Variation.VARIES] or plausible
        if len(plausible) > 1:
            raise question(plausible[0], doubt=f"{table.header[plausible[1]]!r} could be too. ")
    if plausible:
        table.choose("rating", _most_specific(table, plausible, variations[plausible[0]]))
    elif values and any(map(is_rated_event, types)):
        table.choose("rating", values[0])
    elif not any(map(_is_verdict, types)):
        for at in (at for at in table.unread() if at not in variations and _could_be_ratings(table, at)):
            if variation_of(at) is not Variation.CONSTANT:
                raise question(at)
        for at, variation in variations.items():
            if variation is Variation.SEEMS_CONSTANT:
                raise question(at, doubt="It is the same in all of a restaurant's rows, like an average. ")
            why = f"{table.header[at]!r} is the same in all of a restaurant's rows, so it is no review's own"
            table.note(table.kept, f"as visits, since {why}")


def _holds_values(table: Table, at: int) -> bool:
    """Tells whether a column is in use. A `like` that is never true is a button that nobody pressed."""
    is_button = alphanumeric(table.header[at]) == "like"
    return bool(table.sample(at)) and not (is_button and table.cells_at(at).matches("(?i)^(false)?$").all())


def _most_specific(table: Table, plausible: list[int], variation: Variation) -> int:
    """Returns the first column, unless it is sparse or doubtful beside `review_rating` or `stars`."""
    own = [at for at in match_columns("review.* user.* star.*", table.header) if at in plausible]
    order = [*own, plausible[0]] if variation is Variation.UNKNOWN else [plausible[0], *own]
    return fullest(table, sorted(order, key=lambda at: _has_fractions(table.sample(at))))


def _has_fractions(texts: list[str]) -> bool:
    """Tells whether there are values such as 4.3, which averages have and few people give."""
    return any((parse_number(text) or 0) % 0.5 for text in texts)


def _named_as_rating(table: Table, at: int) -> bool:
    """Tells whether a column's name speaks of a rating, and most of its values could be one."""
    if at not in table.unread() or not match_columns(ABOUT_RATING, [table.header[at]]):
        return False
    texts = table.sample(at)
    return 2 * sum(_value(text.casefold()) is not None for text in texts) > len(texts)


def _could_be_ratings(table: Table, at: int) -> bool:
    is_amount = at in table.schema.named_by_user("value", table.header)
    if is_amount or NOT_A_RATING.search(alphanumeric(table.header[at])):
        return False
    return _named_as_rating(table, at) or _look_like_ratings(table.sample(at))


def _variation(table: Table, users: Cells, restaurants: Cells, at: int, scale_known: bool) -> Variation:
    """Judges whether a column is the restaurants' average. Real ratings often agree, so it takes evidence."""
    for rows in (FIRST_ROWS, None):  # the first rows nearly always show that ratings vary
        ratings: NDArray[np.float64] = table.cells_at(at, rows).numbers(_value)[0]
        rated = table.kept[: len(ratings)] & ~np.isnan(ratings)
        values = ratings[rated]
        drift = min(AVERAGE_DRIFT, np.ptp(values) / 10) if len(values) else 0
        found = agreement(restaurants, users, ratings, rated, drift)
        if found.kappa < 0.9:
            return Variation.VARIES
    # Whole stars that ever differ within a restaurant are no average, and nor are likes.
    whole, fractional = not (values % 1).any(), (values % 0.5).any()
    if not found.pairs or (whole and (found.share < 1 or values.max() <= 1)):
        return Variation.UNKNOWN
    by_luck = found.chance**found.pairs
    several_alike = found.share == 1 and found.pairs >= 1.5 * found.groups
    if found.groups >= MANY_RESTAURANTS and by_luck < 0.001 and (fractional or several_alike):
        return Variation.CONSTANT
    # A known scale, as that of a held-out file, vouches for whole stars that happen to agree.
    suspect = fractional or (by_luck < 0.01 and not scale_known)
    return Variation.SEEMS_CONSTANT if suspect else Variation.UNKNOWN


def _value(text: str) -> float | None:
    answer = answer_in(text)
    return rating_in(text) if answer is None else answer


def _is_verdict(text: str) -> bool:
    return verdict_in(text) is not None


def _look_like_ratings(texts: list[str]) -> bool:
    """Tells whether the texts are stars, or likes and dislikes, whatever their column is called."""
    stars = [value for text in texts if (value := rating_in(text.casefold())) is not None and value >= 0]
    if len(set(stars)) >= 2 and len(stars) >= len(texts) - 2:
        return 4 <= max(stars) <= 5 and not any(value % 0.5 for value in stars)
    return 2 * sum(map(_is_verdict, texts)) > len(texts) > 1
