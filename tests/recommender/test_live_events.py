"""Live events of every kind: what counts, in the store, in a user's profile and in the next training."""

import random
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from megusta.commands.feedback import app
from megusta_common.errors import InvalidRequest, NotFound
from megusta_recommender.data.dataset import KINDS, SECONDS_A_DAY, today
from megusta_recommender.data.options import ReadOptions
from megusta_recommender.data.reader import read_data
from megusta_recommender.live import profile_cache, writes
from megusta_recommender.live.overlay import with_live_changes
from megusta_recommender.live.profiles import events_of
from megusta_recommender.live.users import UserLookup, newcomer_profile
from megusta_recommender.live.writes import apply_tombstone, store_feedback
from megusta_recommender.schemas.changes import Event
from megusta_recommender.schemas.requests import Visit
from megusta_recommender.store.records import Tombstone
from tests.recommender.conftest import files_with, on_both_stores

NOON = "2021-03-01T12:00Z"


def profile_of(model_cache, user_id):
    return UserLookup(model_cache.store).profile(model_cache.snapshot(None), user_id)


def event(restaurant_id="r1", type="order", **fields):
    return {"user_id": "ana", "restaurant_id": restaurant_id, "type": type, **fields}


def as_lists(events, *names):
    """NaN becomes -9, which equals itself."""
    return [np.nan_to_num(getattr(events, name), nan=-9).tolist() for name in names]


def as_tuples(events, *names):
    return Counter(zip(*as_lists(events, *names), strict=True))


def small_data(rows):
    base = [("zoe", "a", "review", 1, NOON, None), ("zoe", "b", "review", 5, NOON, None)]
    frame = pd.DataFrame(
        [*base, *rows], columns=["user_id", "restaurant_id", "type", "rating", "date", "text"]
    )
    return read_data(frame, ReadOptions(like_from=4))[0]


def anas(dataset, log):
    return log[log.user == dataset.user_ids.index("ana")]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"type": "swipe"}, "'swipe' is not one of review, visit, order, booking, click, save, dismiss"),
        ({"type": "click", "rating": 5}, "'click' cannot have a `rating`"),
        ({"type": "save", "photo": b"x"}, "'save' cannot have a `photo`"),
        ({"status": "refunded"}, "needs its `event_id`"),
    ],
)
def test_an_event_that_makes_no_sense_is_refused(fields, message):
    with pytest.raises(InvalidRequest, match=message):
        Event.of(None, event(**fields))


@on_both_stores
def test_an_id_tells_events_apart_across_batches_and_workers(worker, other_worker):
    first = event(event_id="1", date=NOON, value=12.5, request_id="list-7", text="no onions")
    worker.feedback(events=[first, first, event(event_id="2", date=NOON), first | {"user_id": "bo"}])
    other_worker.feedback(
        events=[event("r2", event_id="1"), event(date=NOON), event(type="click", date=NOON)]
    )
    held = other_worker.user("ana")
    assert [(each.type, each.event_id) for each in held.events] == [
        ("click", None),
        ("order", "2"),
        ("order", "1"),
    ]
    assert (held.events[2].value, held.events[2].request_id, held.events[2].text) == (
        12.5,
        "list-7",
        "no onions",
    )
    assert [review.restaurant_id for review in held.reviews] == ["r1"] and worker.user("bo").event_count == 1
    page = worker.user("ana", limit=1, offset=1)
    assert (page.events, page.event_count) == (held.events[1:2], 3)


@on_both_stores
def test_a_user_with_only_a_click_is_found_and_can_delete_it(worker, other_worker):
    worker.feedback(events=[event(type="click"), event("unheard-of", "save")])
    held = other_worker.user("ana")
    assert ([each.type for each in held.events], held.reviews) == (["save", "click"], [])
    assert other_worker.recommend(user_id="ana").personalized
    for restaurant_id in "r1", "unheard-of":
        worker.delete_review("ana", restaurant_id)
    assert not other_worker.recommend(user_id="ana").personalized
    with pytest.raises(NotFound):
        other_worker.user("ana")


@on_both_stores
@pytest.mark.parametrize(
    "steps", ["order cancel", "cancel order", "order train cancel", "cancel train order"]
)
def test_a_cancelled_order_stops_counting(worker, follower, home, dataset, retrain, steps):
    worker.feedback(events=[event(type="review", rating=2, date="2020-01-01")])
    for step in steps.split():
        if step == "train":
            retrain(home, dataset)
        else:
            fields = {"rating": 5, "date": NOON} if step == "order" else {"status": "refunded"}
            worker.feedback(events=[event(event_id="1", **fields)])
        profile = profile_of(follower, "ana")
    assert profile.ratings.tolist() == [2] and events_of(profile).rating.tolist() == [2]
    assert [(each.type, each.status) for each in worker.user("ana").events] == [
        ("order", "refunded"),
        ("review", None),
    ]


@on_both_stores
def test_training_counts_an_order_once_and_takes_back_one_that_data_has(empty, store):
    dates = [f"2021-04-0{day}T12:00Z" for day in (1, 2, 3)]
    data = small_data([("ana", "a", "order", None, date, None) for date in dates])
    sent = [
        event("a", date=dates[0], event_id="1"),
        event("a", date=dates[0], event_id="2"),
        event("a", date=dates[2], event_id="3", status="cancelled"),
        event("b", "click", date="2021-04-05T20:00+05:30"),
    ]
    store_feedback(empty, store, [Event(**each) for each in sent])
    merged, _ = with_live_changes(data, empty)
    first = datetime(2021, 4, 1, 12, tzinfo=UTC).timestamp() / SECONDS_A_DAY
    events = anas(merged, merged.events)
    assert sorted(events.day[events.kind == KINDS.index("order")] - first) == [0, 0, 1]
    assert events.utc_offset[events.kind == KINDS.index("click")].tolist() == [5.5]
    assert anas(merged, merged.reviews).day.tolist() == [first + 1]


@on_both_stores
def test_a_text_goes_with_the_review_that_counts(empty, store):
    def texts():
        merged, _ = with_live_changes(data, empty)
        owners = zip(merged.texts.user, merged.texts.restaurant, merged.texts.texts, strict=True)
        return {
            merged.user_ids[user] + merged.restaurants[row].restaurant_id: text for user, row, text in owners
        }

    data = small_data([(user, id_, "review", 3, NOON, "old") for user in "uv" for id_ in "ab"])
    sent = [("u", "a", 5, "new"), ("u", "b", 5, None), ("v", "a", None, "ring twice"), ("w", "a", 4, "first")]
    for user_id, restaurant_id, rating, text in [*sent, ("w", "a", 4, "edited")]:
        store_feedback(
            empty, store, [Event(user_id=user_id, restaurant_id=restaurant_id, rating=rating, text=text)]
        )
    assert texts() == {"ua": "new", "va": "old", "vb": "old", "wa": "edited"}
    apply_tombstone(empty, store, Tombstone(store.user_key("u")))
    apply_tombstone(empty, store, Tombstone(store.user_key("v"), "b"))
    assert texts() == {"va": "old", "wa": "edited"}


def test_each_event_is_on_its_local_clock(worker, follower):
    dates = ["2021-01-01T20:00-03:00", "2021-02-01T20:00Z", "2021-07-01T20:00", "2021-08-01", None]
    worker.feedback(events=[event("nova", date=date) for date in dates])
    assert not profile_of(follower, "ana").is_known
    worker.put_restaurant("nova", timezone="Asia/Tokyo")
    assert as_lists(profile_of(follower, "ana").events, "utc_offset") == [[-3, 9, 9, -9, 9]]
    worker.patch_restaurant("nova", timezone="Asia/Kolkata")
    events = profile_of(follower, "ana").events
    assert as_lists(events, "utc_offset") == [[-3, 5.5, 5.5, -9, 5.5]] and 0 <= today() - events.day[-1] < 0.1
    assert worker.user("ana").events[-1].date.isoformat() == "2021-01-01T20:00:00-03:00"


def test_a_history_with_types_and_dates_is_the_profile_of_a_user_who_sent_them(worker, follower):
    history = [
        {"restaurant_id": "r1", "type": "order", "date": NOON},
        {"restaurant_id": "r2", "type": "dismiss", "date": "2021-01-01"},
        {"restaurant_id": "r1", "type": "order", "date": NOON},
        {"restaurant_id": "r1", "rating": 2, "date": "2020-01-01T10:00+01:00"},
    ]
    worker.feedback(events=[each | {"user_id": "ana"} for each in history])
    newcomer = newcomer_profile(follower.snapshot(None), [Visit(**each) for each in history])
    assert described(newcomer) == described(profile_of(follower, "ana")) and len(newcomer.events.kind) == 3


def described(profile):
    names = "restaurant", "rating", "day", "kind", "utc_offset", "visit_number"
    history = as_lists(profile.history, "restaurant", "centred_rating", "day")
    return profile.row, history, profile.events and as_lists(profile.events, *names)


def test_only_a_user_with_live_events_has_a_log_where_the_version_has_none(
    worker, follower, home, dataset, regular, retrain
):
    retrain(home, replace(dataset, events=(reviews := as_plain(dataset.reviews)), reviews=reviews))
    worker.feedback(events=[event()])
    before = profile_of(follower, regular)
    worker.feedback(events=[event(user_id=regular, type="save")])
    after = profile_of(follower, regular)
    assert before.events is None and described(after)[:2] == described(before)[:2]
    assert after.events.restaurant[:-1].tolist() == before.history.restaurant.tolist()


def as_plain(reviews, dated=True):
    day = reviews.day if dated else np.full(len(reviews), np.nan)
    return reviews.untyped(reviews.user, reviews.restaurant, reviews.rating, day)


@pytest.mark.parametrize(
    ("database", "data"),
    [("sqlite", "events"), ("sqlite", "reviews"), ("sqlite", "undated"), ("postgresql", "events")],
    indirect=["database"],
)
def test_a_kept_profile_is_a_fresh_one_and_is_what_training_reads(
    worker, follower, opened, dataset, regular, retrain, data
):
    """Through random events, cancellations, deletions, erasures and trainings."""
    events = reviews = as_plain(dataset.reviews, data != "undated")
    if data == "events":
        orders = replace(reviews, day=reviews.day - 30, kind=np.full_like(reviews.kind, KINDS.index("order")))
        events = orders.extended(reviews)
    dataset = replace(dataset, events=events, reviews=reviews)
    retrain(opened.path, dataset)
    rng, users = random.Random(data), [regular, "ana"]
    theirs = dataset.reviews.restaurant[dataset.reviews.user == dataset.user_ids.index(regular)]
    places = [dataset.restaurants[row].restaurant_id for row in theirs[:3]]

    def random_event():
        kind = rng.choice(["review", "order", "order", "order", "click"])
        fields = {"user_id": rng.choice(users), "date": rng.choice([None, NOON, NOON, "2026-12-01"])}
        if kind == "order":
            fields |= {"event_id": str(rng.randrange(25)), "status": rng.choice([None, None, "cancelled"])}
        rating = {"review": rng.choice([2, 5]), "order": rng.choice([None, None, 4])}.get(kind)
        return event(rng.choice(places), kind, rating=rating, **fields)

    for step in range(60):
        worker.feedback(events=[random_event() for _ in range(rng.randint(1, 3))])
        if step % 25 == 24:
            with suppress(NotFound):
                worker.delete_review(rng.choice(users), rng.choice(places))
        if step == 52:
            worker.erase_user(regular)
        if step in (1, 20, 40):
            retrain(opened.path, dataset)
        kept = [profile_of(follower, user_id) for user_id in users]
        if step % 3:
            continue
        snapshot = replace(follower.snapshot(None), profiles=profile_cache.ProfileCache())
        merged, _ = with_live_changes(dataset, opened)
        for user_id, profile in zip(users, kept, strict=True):
            assert described(profile) == described(UserLookup(follower.store).profile(snapshot, user_id))
            row = merged.user_ids.index(user_id) if user_id in merged.user_ids else -1
            reviews, events = (log[log.user == row] for log in (merged.reviews, merged.events))
            ratings = dict(zip(*as_lists(reviews, "restaurant", "rating"), strict=True))
            assert ratings == dict(
                zip(profile.history.restaurant, *as_lists(profile, "ratings"), strict=True)
            )
            names = "restaurant", "rating", "kind", *(["day"] if data != "undated" else [])
            if profile.events or data == "events":
                assert as_tuples(events_of(profile), *names) == as_tuples(events, *names)
                held = worker.user(user_id).events if len(events) else []
                assert sum(not each.status for each in held) == len(events)


def test_a_worker_keeps_a_bounded_number_of_profiles_and_none_that_is_erased(worker, follower, monkeypatch):
    def kept():
        snapshot = follower.snapshot(None)
        return [user_id for user_id in "abc" if snapshot.profiles.get(follower.store.user_key(user_id))]

    monkeypatch.setattr(profile_cache, "MOST_ENTRIES", 2.5 * profile_cache.ENTRIES_A_USER)
    worker.feedback(events=[event(user_id=user_id) for user_id in "abc"])
    for user_id in "abac":
        profile_of(follower, user_id)
    assert kept() == ["a", "c"]
    worker.erase_user("a")
    assert kept() == ["c"]


@on_both_stores
def test_an_erasure_leaves_no_word_of_an_event_and_no_event_in_a_version(
    worker, follower, opened, database, dataset, regular, retrain, request
):
    words = {"text": "said-by-ana", "event_id": "order-of-ana", "request_id": "list-for-ana"}
    worker.feedback(
        events=[event(rating=5, **words), event(type="click"), event(user_id="bo", text="said-by-bo")]
    )
    retrain(opened.path, dataset)
    before = [described(profile_of(follower, user_id))[1:] for user_id in (regular, "bo")]
    count = len(opened.current().events.kind)
    worker.erase_user("ana")
    opened.prune()
    assert len(opened.current().events.kind) == count - 2
    assert [described(profile_of(follower, user_id))[1:] for user_id in (regular, "bo")] == before
    folder = opened.path
    if database:
        server = request.getfixturevalue("postgresql")
        server.run("ANALYZE", database)
        server.run("CHECKPOINT")
        folder = server.folder / "base"
    assert files_with(folder, "said-by-bo") and not any(files_with(folder, each) for each in words.values())


@on_both_stores
def test_a_change_of_the_catalogue_outdates_only_the_profiles_that_it_bears_on(worker, follower):
    worker.put_restaurant("nova", latitude=40.4, longitude=-3.7)
    worker.feedback(events=[event("nova", date=NOON), *(event(id_, user_id="bo") for id_ in ("r1", "later"))])
    anas, bos = profile_of(follower, "ana"), profile_of(follower, "bo")
    worker.put_restaurant("elsewhere", timezone="Asia/Tokyo")
    worker.patch_restaurant("nova", latitude=40.5, longitude=-3.6)
    assert profile_of(follower, "ana") is anas
    worker.patch_restaurant("nova", latitude=35.7, longitude=139.7)
    assert profile_of(follower, "ana").events.utc_offset.tolist() == [9]
    assert profile_of(follower, "bo") is bos and len(bos.ratings) == 1
    worker.put_restaurant("later")
    assert len(profile_of(follower, "bo").ratings) == len(profile_of(follower, "bo").events.kind) == 2


@pytest.fixture
def train_on(home, dataset, retrain):
    """Publishes a version of Ana's events at r1, whose times are local there, and returns that DATA."""

    def train_on(zone, **columns):
        listing = pd.DataFrame({"id": [each.restaurant_id for each in dataset.restaurants], "timezone": zone})
        frame = pd.DataFrame(columns).assign(user_id="ana", restaurant_id="r1")
        data = read_data(frame, ReadOptions(like_from=4, scale=(1, 5)), restaurants=listing)[0]
        retrain(home, data)
        return data

    return train_on


def counted_days(worker, follower, opened, data):
    """Returns the days of Ana's events, which her profile, her record and a training must agree on."""
    days = sorted(with_live_changes(data, opened)[0].events.day)
    assert events_of(profile_of(follower, "ana")).day.tolist() == days
    assert sum(not each.status for each in worker.user("ana").events) == len(days)
    return days


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Sydney"])
@pytest.mark.parametrize("retrained", [False, True])
def test_a_time_without_a_zone_is_still_the_order_that_data_has_as_local(
    worker, follower, opened, train_on, retrain, zone, retrained
):
    times = [
        "2021-03-01T19:00",
        "2021-04-03T20:30:15",
    ]  # midnight in UTC there, and hours before a clock change
    data = train_on(zone, local_time=["2021-02-01T13:00", *times], type="order")
    worker.feedback(events=[event(date=time, event_id=time) for time in times])
    if retrained:
        retrain(opened.path, data)
    assert counted_days(worker, follower, opened, data) == data.events.day.tolist()
    assert [each.date.replace(tzinfo=None) for each in worker.user("ana").events[:2]] == [
        *map(datetime.fromisoformat, times[::-1])
    ]
    worker.feedback(events=[event(event_id=times[0], status="cancelled")])
    assert counted_days(worker, follower, opened, data) == data.events.day[::2].tolist()
    worker.feedback(events=[event(date="2021-02-01T13:00Z"), event(date="2021-05-01T12:00")])
    assert len(counted_days(worker, follower, opened, data)) == 4
    assert worker.user("ana").events[0].date == datetime(2021, 5, 1, 12, tzinfo=UTC)


def test_a_new_rating_with_the_local_time_of_the_one_in_data_replaces_it(worker, follower, opened, train_on):
    data = train_on("America/New_York", local_time=["2021-03-01T20:30"], rating=5)
    worker.feedback(events=[event(type="review", rating=2, date="2021-03-01T20:30")])
    assert profile_of(follower, "ana").ratings.tolist() == [2]
    assert with_live_changes(data, opened)[0].reviews.rating.tolist() == [2]


def test_a_file_too_short_to_tell_its_clock_cancels_an_order_that_data_has_as_local(
    worker, follower, opened, train_on, tmp_path
):
    data = train_on("Europe/Madrid", local_time=["2021-03-01 20:30", "2021-03-02 20:30"], type="order")
    (file := tmp_path / "orders.csv").write_text(
        "order_id,user_id,restaurant_id,date,status\n"
        "1,ana,r1,2021-03-01 20:30,\n2,ana,r1,2021-03-02 20:30,refunded"
    )
    assert not CliRunner().invoke(app, [str(file), "--home", str(opened.path)]).exception
    assert counted_days(worker, follower, opened, data) == data.events.day[:1].tolist()


@pytest.mark.parametrize(("minutes", "orders"), [(2, 1), (-2, 1), (11, 2)])
def test_an_order_that_was_sent_without_a_date_counts_once_when_data_has_it_too(
    worker, follower, opened, train_on, monkeypatch, minutes, orders
):
    noon = datetime.fromisoformat(NOON).timestamp() / SECONDS_A_DAY
    monkeypatch.setattr(writes, "today", lambda: noon + minutes / 1440)
    worker.feedback(events=[event(event_id="1"), event(type="click")])
    data = train_on("Europe/Madrid", date=[NOON], type="order")
    assert len(counted_days(worker, follower, opened, data)) == orders + 1
    worker.feedback(events=[event(event_id="1", status="refunded")])
    assert len(counted_days(worker, follower, opened, data)) == orders
