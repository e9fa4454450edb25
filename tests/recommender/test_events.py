"""The log of events, in DATA and in the store, and the reviews that are derived from it."""

import random
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from megusta_recommender.api.recommender import Recommender
from megusta_recommender.data.dataset import KINDS, SECONDS_A_DAY, today
from megusta_recommender.data.options import ReadOptions
from megusta_recommender.data.reader import read_data
from megusta_recommender.live import writes
from megusta_recommender.live.overlay import with_live_changes
from megusta_recommender.live.writes import apply_tombstone, store_feedback
from megusta_recommender.registry.backup import back_up
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.moving import move_store
from megusta_recommender.registry.restore import restore
from megusta_recommender.schemas.changes import Event
from megusta_recommender.store import schema
from megusta_recommender.store.records import Tombstone
from tests.recommender.conftest import on_both_stores
from tests.recommender.test_live import ratings

FIELDS = ["user_id", "restaurant_id", "rating", "date"]
# These give DATA its dates, its scale and both restaurants.
BASE = [("zoe", "a", 1, "2020-01-01T10:00"), ("zoe", "b", 5, "2020-01-01T10:00")]


def read(rows):
    return read_data(pd.DataFrame([*BASE, *rows], columns=FIELDS), ReadOptions(like_from=4))


def as_events(rows):
    return [Event(**dict(zip(FIELDS, row, strict=True))) for row in rows]


def rows_of(dataset, log):
    """Counts the rows of `dataset.events` or `dataset.reviews`, other than the base's."""
    return Counter(
        (
            dataset.user_ids[user],
            dataset.restaurants[restaurant].restaurant_id,
            None if np.isnan(rating) else rating,
            None if np.isnan(day) else f"{datetime.fromtimestamp(round(day * SECONDS_A_DAY), UTC):%FT%H:%M}",
        )
        for user, restaurant, rating, day in zip(log.user, log.restaurant, log.rating, log.day, strict=True)
    ) - Counter(BASE)


def random_rows(seed, dates):
    choose = random.Random(seed).choice
    return [
        (choose("uvw"), choose("ab"), choose([None, None, 2, 5]), choose(dates)) for _ in range(seed % 40)
    ]


def expected_reviews(rows):
    """A rating beats a visit, then the later date wins, and then the later row."""
    ordered = sorted(rows, key=lambda row: (row[2] is not None, row[3] or ""))
    return Counter({row[:2]: row for row in ordered}.values())


def log_of(store):
    with store.reading() as connection:
        return connection.execute(schema.events.select().order_by(schema.events.c.number)).all()


def test_eleven_visits_in_data_are_eleven_events_and_one_review():
    visits = [("ana", "a", None, f"2021-03-{day:02}T20:00") for day in range(1, 12)]
    dataset, report = read([*visits, visits[4]])
    assert rows_of(dataset, dataset.events) == Counter(visits)
    assert rows_of(dataset, dataset.reviews) == Counter(visits[-1:])
    assert (report.events, report.reviews, report.visits) == (13, 3, 1)
    assert read([("ana", "a", None, None)] * 11)[1].events == 13


def test_data_without_repeats_is_held_once():
    dataset, _ = read([("ana", "a", 4, None)])
    assert dataset.events is dataset.reviews


def test_the_review_that_counts_in_data_follows_the_plain_rule():
    for seed in range(40):
        rows = random_rows(seed, [None, "2021-01-01T00:00", "2021-01-01T12:00", "2022-01-01T00:00"])
        dataset, _ = read(rows)
        assert rows_of(dataset, dataset.reviews) == expected_reviews(rows)


@pytest.mark.slow
@on_both_stores
def test_any_split_between_data_and_the_store_gives_the_same_events_and_reviews(empty, store):
    for seed in range(20, 40):
        rows = random_rows(seed, ["2021-01-01T00:00", "2021-01-01T12:00", "2022-01-01T00:00"])
        for cut in 0, seed // 2, len(rows):
            for start in range(cut, len(rows), 7):
                store_feedback(empty, store, as_events(rows[start : start + 7]))
            merged, _ = with_live_changes(read(rows[:cut])[0], empty)
            assert rows_of(merged, merged.reviews) == expected_reviews(rows)
            assert rows_of(merged, merged.events) == Counter(set(rows))
            with store.writing() as writer:
                writer.connection.execute(schema.events.delete())
                writer.connection.execute(schema.reviews.delete())


@on_both_stores
def test_feedback_only_appends_and_keeps_each_offset(store, send):
    logs = []
    for event in (None, "2021-03-01T20:00+05:30"), (None, "2021-03-02"), (4, "2021-03-03T20:00Z"), (2, None):
        send(*event)
        logs.append(log_of(store))
    assert logs == [logs[-1][:length] for length in (1, 2, 3, 4)]
    assert [(KINDS[row.kind], row.rating, row.utc_offset) for row in logs[-1]] == [
        ("visit", None, 19_800),
        ("visit", None, None),
        ("review", 4, 0),
        ("review", 2, None),
    ]


@on_both_stores
def test_a_dated_event_that_is_sent_again_adds_nothing(store, send):
    for date in "2021-03-01T20:00", "2021-03-02T20:00", "2021-03-01T21:00+01:00", "2021-03-02T20:00":
        send(None, date)
    assert len(log_of(store)) == 2


@on_both_stores
@pytest.mark.parametrize(("minutes", "events"), [([0, 0], 1), ([0, 9], 1), ([0, 11], 2), ([0, 6, 12, 18], 2)])
def test_an_undated_event_counts_once_within_ten_minutes(empty, send, monkeypatch, minutes, events):
    start = today()
    for minute in minutes:
        monkeypatch.setattr(writes, "today", lambda minute=minute: start + minute / 1440)
        send(None)
    merged, _ = with_live_changes(read([])[0], empty)
    assert rows_of(merged, merged.events).total() == events


@on_both_stores
@pytest.mark.parametrize("date", [None, "2021-03-01", "2021-03-01T20:00"])
@pytest.mark.parametrize("batch", [1, 3])
def test_five_then_two_then_five_again_ends_on_five(empty, store, date, batch):
    events = as_events([("ana", "a", rating, date) for rating in (5, 2, 5)])
    for start in range(0, 3, batch):
        store_feedback(empty, store, events[start : start + batch])
    merged, _ = with_live_changes(read([])[0], empty)
    assert [row[2] for row in rows_of(merged, merged.reviews)] == [5]
    assert rows_of(merged, merged.events).total() == 2


@on_both_stores
def test_a_deletion_takes_every_event_of_its_pair(empty, store):
    rows = [
        (user, id_, None, f"2021-03-0{day}T20:00") for user in "uv" for id_ in "ab" for day in range(1, 5)
    ]
    store_feedback(empty, store, as_events(rows[::2]))
    apply_tombstone(empty, store, Tombstone(store.user_key("u")))
    apply_tombstone(empty, store, Tombstone(store.user_key("v"), "a"))
    merged, _ = with_live_changes(read(rows[1::2])[0], empty)
    assert rows_of(merged, merged.events) == Counter(rows[-4:]) and len(log_of(store)) == 2


@on_both_stores
def test_events_that_a_version_has_learned_still_bear_on_a_new_one(opened, database, dataset, retrain):
    """A replica's mirror has left them out by then."""
    event = {"user_id": "ana", "restaurant_id": dataset.restaurants[0].restaurant_id}
    with closing(Recommender.open(opened.path, database)) as worker:
        worker.feedback(events=[event | {"rating": 5}])
    for _ in range(2):
        retrain(opened.path, dataset)
    assert opened.prune(keep=2) == ["v1"]
    with closing(Recommender.open(opened.path, database)) as worker:
        worker.feedback(events=[event | {"rating": 1, "date": "2001-01-01"}])
        before = worker.scores(user_id="ana", restaurant_ids=[dataset.restaurants[1].restaurant_id]).items
        for sent in {"rating": 5}, {"rating": 1, "date": "2001-01-01"}:
            worker.feedback(events=[event | sent | {"user_id": "bo"}])
        twin = worker.scores(user_id="bo", restaurant_ids=[dataset.restaurants[1].restaurant_id]).items
        assert before == twin and list(ratings(worker, "ana").values()) == [1]


def test_the_same_review_counts_in_a_history_and_in_a_stored_user(worker, places):
    def list_for(pairs):
        return worker.recommend(history=[{"restaurant_id": id_, "rating": rating} for id_, rating in pairs])

    for seed in range(1, 20):
        rows = [(f"new-{seed}", places[ord(row[1]) % 2], *row[2:]) for row in random_rows(seed, [None])]
        expected = dict.fromkeys(row[1] for row in rows) | {row[1]: row[2] for row in expected_reviews(rows)}
        worker.feedback(events=as_events(rows))
        assert ratings(worker, f"new-{seed}") == expected
        pairs, counting = [row[1:3] for row in rows], list_for(expected.items())
        without_returns = [
            each for at, each in enumerate(pairs) if each[1] or each[0] not in dict(pairs[:at])
        ]
        assert list_for(without_returns).items == counting.items
        # One return changes no verdict, and lowers the relevance of all that is new alike.
        with_one = list_for(each for at, each in enumerate(pairs) if each[1] or each not in pairs[:at])
        assert [each.score for each in with_one.items] == [each.score for each in counting.items]


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_a_move_a_backup_and_a_restore_carry_the_log(home, database, tmp_path):
    with closing(Home(home).open_store()) as store:
        store_feedback(Home(home), store, as_events(random_rows(39, [None, "2021-01-01T12:00-03:00"])))
        log = log_of(store)
    move_store(moved := Home(home, database))
    back_up(moved, tmp_path / "backup.tar")
    restore(tmp_path / "backup.tar", restored := Home(tmp_path / "restored"))
    for each in moved, restored:
        with closing(each.open_store()) as store:
            assert log_of(store) == log and len(log) > 20
