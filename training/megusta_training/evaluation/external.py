"""Reads files from outside DATA: held-out reviews, and the lists of the system that a team runs today."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from megusta_recommender.core.arrays import Mask
from megusta_recommender.core.catalogue import Catalogue
from megusta_recommender.core.event_log import EventLog, log_order
from megusta_recommender.core.interactions import SMALLEST_SHARE
from megusta_recommender.data.dataset import Dataset, Events
from megusta_recommender.data.errors import DataError
from megusta_recommender.data.formats.read import read_table
from megusta_recommender.data.layouts import LISTS
from megusta_recommender.data.options import ReadOptions
from megusta_recommender.data.reader import read_data
from megusta_recommender.data.report import pluralise
from megusta_recommender.data.values import parse_number
from megusta_training.dataset.folds import Timeline
from megusta_training.evaluation.bootstrap import FEWEST_UNITS
from megusta_training.evaluation.holdout import DEPTH, Predictions, TestSet

Source = Path | pd.DataFrame
Log = TypeVar("Log", bound=Events)

LONGEST_LIST = 10 * DEPTH  # read before the visited restaurants are struck out


def read_test_set(
    test_file: Source, train: Dataset, catalogue: Catalogue, options: ReadOptions, seed: int
) -> tuple[TestSet, dict[str, int]]:
    """Returns a test file as a test set, and how many of its reviews were left out, by cause."""
    test_data, _ = read_data(test_file, options.on_scale(train.scale))
    train = replace(train, user_ids=list(dict.fromkeys([*train.user_ids, *test_data.user_ids])))
    reviews = renumber(test_data.reviews, test_data, train)
    unlisted, trained_on = reviews.restaurant < 0, _in_training(reviews, train)
    events = renumber(test_data.events, test_data, train)
    is_unknown, is_later = events.restaurant < 0, _is_after_training(events, train)
    timeline = _timeline(train, events[~is_unknown & is_later])
    seen, unknown = (
        (_in_training(events, train) & ~is_later, is_unknown) if timeline else (trained_on, unlisted)
    )
    left_out = {"trained on": int(seen.sum()), "of an unknown restaurant": int(unknown.sum())}
    if (unlisted | trained_on).all() and not timeline:
        causes = ", ".join(f"{count:,} {cause}" for cause, count in left_out.items() if count)
        raise DataError(
            f"No review of the test file can be scored: {causes}. Hold some out of training. "
            f"Returns are scored if {FEWEST_UNITS} or more are dated after it."
        )
    test = TestSet(
        train, catalogue, reviews[~unlisted & ~trained_on], np.zeros(len(catalogue), bool), seed, timeline
    )
    return test, left_out


def _is_after_training(events: Events, train: Dataset) -> Mask:
    """Marks the events after their user's last in training. Any other may have been trained on."""
    last_day = np.full(len(train.user_ids) + 1, -np.inf)  # the extra entry is for an unknown user
    np.fmax.at(last_day, train.events.user, train.events.day)
    return np.asarray(events.day > last_day[events.user])


def _timeline(train: Dataset, later: Events) -> Timeline | None:
    """Returns the training events and a test file's in one log, if the file has returns to replay."""
    events = train.events.extended(later)
    log, is_test = EventLog.of(events, len(train.user_ids)), log_order(events) >= len(train.events)
    returns = np.count_nonzero(log.visit_number[is_test] > 1)
    return (
        Timeline(log, ~is_test, is_test)
        if returns >= max(FEWEST_UNITS, SMALLEST_SHARE * is_test.sum())
        else None
    )


def count_seen(test: TestSet, other: Dataset) -> int:
    """Counts the held-out reviews, or the replayed events if those are more, that other training data has."""
    seen = [_in_training(renumber(test.reviews, test.train, other), other)]
    if timeline := test.timeline:
        events = renumber(timeline.log.events()[timeline.test], test.train, other)
        seen.append(~_is_after_training(events, other))
    return max(int(each.sum()) for each in seen)


def renumber(events: Log, theirs: Dataset, ours: Dataset) -> Log:
    """Returns their events with our row numbers, and -1 for a user or a restaurant that we lack."""
    ids = ([restaurant.restaurant_id for restaurant in each.restaurants] for each in (theirs, ours))
    return events.renumbered(_rows(theirs.user_ids, ours.user_ids), _rows(*ids))


def _in_training(events: Events, train: Dataset) -> Mask:
    """Marks the events whose user and restaurant are also those of a training review."""
    return np.isin(events.pair_keys(), train.reviews.pair_keys())


def read_predictions(source: Source, test: TestSet, options: ReadOptions) -> Predictions:
    """Reads another system's lists, ordered by `rank`, else by `relevance` or `score`, else as they come."""
    table = read_table(source, LISTS, options)
    users, restaurants = table.ids("user_id"), table.ids("restaurant_id")
    table.require("user_id", users)
    table.require("restaurant_id", restaurants)
    column, sign = ("rank", 1) if "rank" in table.columns else ("relevance", -1)
    order, unreadable = table.cells(column).numbers(parse_number)
    table.refuse(unreadable, column, "is not a number")
    user_ids = [test.train.user_ids[user] for user in test.users]
    rows = pd.DataFrame(
        {
            "user": _rows(users.texts.to_pylist(), user_ids)[users.codes],
            "restaurant": _rows(restaurants.texts.to_pylist(), test.restaurant_ids)[restaurants.codes],
            "order": sign * order,
        }
    )[table.kept]
    rows = rows[(rows.user >= 0) & (rows.restaurant >= 0)]
    if rows.empty:
        raise DataError(f"{table.name} lists no known restaurant for any user with a held-out review.")
    rows = rows.sort_values("order", kind="stable").drop_duplicates(["user", "restaurant"])
    rows = rows.groupby("user").head(LONGEST_LIST)
    lists = np.full((len(user_ids), LONGEST_LIST), -1, np.int32)
    lists[rows.user, rows.groupby("user").cumcount()] = rows.restaurant
    covered = np.zeros(len(test.train.user_ids), bool)
    covered[test.users[rows.user]] = True
    about = f"the lists given, which cover {covered.sum():,} of {pluralise(len(user_ids), 'held-out user')}"
    return Predictions("today's system", "against", about, test.filter_lists(lists), covered=covered)


def _rows(ids: Sequence[str], among: Sequence[str]) -> NDArray[np.int32]:
    return pd.Index(list(among)).get_indexer(pd.Index(list(ids))).astype(np.int32)
