"""Live orders, clicks, dismissals and positions, on a model that was trained on reviews alone."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from megusta_common.errors import InvalidRequest
from tests.recommender.conftest import on_both_stores


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).isoformat()


def send(worker, user_id, restaurant_id, type_, days=(1,), **fields):
    event = {"user_id": user_id, "restaurant_id": restaurant_id, "type": type_, **fields}
    worker.feedback(events=[{**event, "date": days_ago(each)} for each in days])


def ids(worker, **request):
    return [item.restaurant_id for item in worker.recommend(**request).items]


@pytest.fixture(scope="module")
def unlikely(reader, regular):
    """Restaurants that are far down the regular's list, the last first."""
    return [
        item.restaurant_id for item in reader.recommend(user_id=regular, limit=1000).items if item.relevance
    ][::-1]


@pytest.fixture(scope="module")
def corners(dataset):
    """Two restaurants far apart."""
    by_latitude = sorted(dataset.restaurants, key=lambda each: each.latitude)
    return [
        {"latitude": each.latitude, "longitude": each.longitude} for each in (by_latitude[5], by_latitude[-5])
    ]


@on_both_stores
def test_order_again_goes_by_how_often_and_how_lately(worker, regular, unlikely):
    often, seldom, long_ago = unlikely[:3]
    send(worker, regular, often, "order", range(1, 40, 3))
    send(worker, regular, seldom, "order", range(2, 40, 9))
    send(worker, regular, long_ago, "order", range(700, 720))
    again = ids(worker, user_id=regular, only_visited=True, limit=1000)
    assert again[:2] == [often, seldom]
    assert set(again) == {review.restaurant_id for review in worker.user(regular).reviews}
    new, mixed = (
        ids(worker, user_id=regular, limit=1000),
        worker.recommend(user_id=regular, include_visited=True, limit=1000),
    )
    assert not set(new) & set(again)
    assert {item.restaurant_id for item in mixed.items} == {*new, *again}
    assert mixed.items[0].restaurant_id == often
    assert ids(worker, user_id="nobody", only_visited=True) == []
    assert ids(worker, user_id=regular, only_visited=True, among=[seldom, new[0]]) == [seldom]
    assert ids(worker, user_ids=[regular, "nobody"], only_visited=True, among=[seldom, new[0]]) == [seldom]


def test_twenty_orders_outweigh_an_old_dislike_and_a_new_dislike_outweighs_them(worker, regular, unlikely):
    def verdict():
        (item,) = worker.scores(user_id=regular, restaurant_ids=unlikely[:1]).items
        return (
            item.like,
            item.relevance > 0,
            ids(worker, user_id=regular, only_visited=True)[0] == unlikely[0],
        )

    send(worker, regular, unlikely[0], "review", [400], rating=2)
    assert verdict()[1:] == (False, False)
    send(worker, regular, unlikely[0], "order", range(2, 62, 3))
    assert verdict() == (True, True, True)
    (reason, *_) = worker.recommend(user_id=regular, only_visited=True, explain=True).items[0].reasons
    assert reason.text == "You went here 21 times"
    send(worker, regular, unlikely[0], "review", [1], rating=1)
    assert verdict()[1:] == (False, False)


def test_a_click_raises_a_restaurant_and_a_save_raises_it_more(worker, regular, unlikely):
    ranks = [ids(worker, user_id=regular, limit=1000).index(unlikely[0])]
    for kind in "click", "save":
        send(worker, regular, unlikely[0], kind)
        ranks.append(ids(worker, user_id=regular, limit=1000).index(unlikely[0]))
    assert ranks[0] > ranks[1] > ranks[2] < 10
    assert unlikely[0] not in ids(worker, user_id=regular, only_visited=True, limit=1000)
    saved = worker.recommend(user_id=regular, among=unlikely[:1], explain=True).items[0]
    assert "You saved it" in [reason.text for reason in saved.reasons]


def test_clicks_alone_give_a_newcomer_more_of_the_same_cuisine(worker, dataset):
    gains = []
    for cuisine in {each.categories[0] for each in dataset.restaurants}:
        serving = [each.restaurant_id for each in dataset.restaurants if each.categories[0] == cuisine]
        history = [{"restaurant_id": each, "type": "click"} for each in serving[:4]]
        found = (ids(worker, exclude=serving[:4], limit=20, history=own) for own in ([], history))
        gains.append(np.diff([len(set(listed) & set(serving)) for listed in found]).item())
    assert np.mean(gains) > 1


def test_a_dismissal_hides_a_restaurant_from_every_list_until_the_user_goes_there(worker, regular):
    first, second = ids(worker, user_id=regular, limit=2)
    send(worker, regular, first, "order", [9, 8])
    send(worker, regular, first, "dismiss", [5])
    send(worker, regular, first, "click", [4])
    for request in (
        {},
        {"include_visited": True},
        {"only_visited": True},
        {"include_visited": True, "among": [first, second]},
    ):
        assert first not in ids(worker, user_id=regular, limit=1000, **request)
        assert first not in ids(worker, user_ids=["nobody", regular], limit=1000, **request)
    assert first not in [
        item.restaurant_id for item in worker.similar(second, user_id=regular, limit=1000).items
    ]
    assert first in ids(worker, user_id="nobody", limit=1000)
    send(worker, regular, first, "order", [3])
    assert first in ids(worker, user_id=regular, only_visited=True)


def test_a_restaurant_rises_with_known_users_and_not_with_new_accounts(worker, dataset, regular, unlikely):
    middling = unlikely[len(unlikely) // 2]

    def rank(**request):
        return ids(worker, user_id=regular, limit=1000, **request).index(middling)

    def order(user_ids):
        worker.feedback(
            events=[{"user_id": each, "restaurant_id": middling, "type": "order"} for each in user_ids]
        )

    before = worker.recommend(user_id=regular, limit=1000).items
    known = [dataset.user_ids[row] for row in np.flatnonzero(np.bincount(dataset.reviews.user) >= 5)]
    known.remove(regular)
    order(fakes := [f"fake{number}" for number in range(60)])
    for other in unlikely[20:26]:  # padding does not prove an account
        worker.feedback(events=[{"user_id": each, "restaurant_id": other, "rating": 5} for each in fakes])
    send(worker, known[0], middling, "order", np.arange(60) / 10)
    assert worker.recommend(user_id=regular, limit=1000).items == before
    was = rank()
    order(known[:60])
    assert rank() < was / 2
    assert rank(at=days_ago(-100)) == was


def test_a_position_brings_a_list_nearer_and_leaves_it_personal(reader, dataset, corners):
    users, lists = dataset.user_ids[:40], []
    for corner in corners:
        everything = reader.recommend(position=corner, limit=1000).items
        km = {item.restaurant_id: item.distance_km for item in everything}
        assert min(km.values()) == 0
        anywhere, here = (
            [ids(reader, user_id=user, **request) for user in users] for request in ({}, {"position": corner})
        )
        far, near = (
            np.median([km[each] for listed in found for each in listed]) for found in (anywhere, here)
        )
        assert near < far / 2
        assert len(set(map(tuple, here))) > 35
        lists.append(here[0])
    assert len(set(lists[0]) & set(lists[1])) < 5
    assert reader.recommend(user_id=users[0]).items[0].distance_km is None


def test_near_filters_and_implies_its_centre(reader, regular, corners):
    circle = reader.recommend(user_id=regular, near={**corners[0], "radius_km": 2}, limit=1000).items
    point = reader.recommend(user_id=regular, position=corners[0], limit=1000).items
    assert circle == [item for item in point if item.distance_km <= 2] != point
    scores = reader.scores(
        user_id=regular, position=corners[0], restaurant_ids=[item.restaurant_id for item in circle]
    ).items
    assert [(each.distance_km, each.relevance) for each in scores] == [
        (each.distance_km, pytest.approx(each.relevance, rel=1e-4)) for each in circle
    ]


def test_a_delivery_radius_is_honoured_from_a_position(worker, regular, corners):
    item = next(
        each for each in worker.recommend(user_id=regular, position=corners[0]).items if each.distance_km
    )
    for factor in 1.1, 0.9:
        worker.patch_restaurant(item.restaurant_id, delivery_radius_km=item.distance_km * factor)
        for request in {"position": corners[0]}, {"near": {**corners[0], "radius_km": 50}}:
            assert (item.restaurant_id in ids(worker, user_id=regular, limit=1000, **request)) == (factor > 1)
        (scored,) = worker.scores(
            user_id=regular, position=corners[0], restaurant_ids=[item.restaurant_id]
        ).items
        assert (scored.relevance > 0) == (factor > 1)
        assert item.restaurant_id in ids(worker, user_id=regular, limit=1000)


@pytest.mark.parametrize(
    "fields",
    [{"at": "tonight"}, {"at": "0001-01-01T00:00+05:00"}, {"position": {"latitude": 91, "longitude": 0}}],
)
def test_a_bad_time_or_position_is_refused_by_name(reader, fields):
    with pytest.raises(InvalidRequest, match=next(iter(fields))):
        reader.recommend(**fields)


def reasons_for(worker, restaurant_id, **request):
    (item,) = worker.recommend(among=[restaurant_id], include_visited=True, explain=True, **request).items
    return [reason.text for reason in item.reasons]


def relevance_of(worker, user_id, restaurant_id, **request):
    return worker.scores(user_id=user_id, restaurant_ids=[restaurant_id], **request).items[0].relevance


def test_one_who_was_away_keeps_their_habit_after_dismissing_something_else(worker):
    send(worker, "ana", "r1", "order", range(300, 320))
    before = relevance_of(worker, "ana", "r1")
    send(worker, "ana", "r2", "dismiss", [0])
    assert relevance_of(worker, "ana", "r1") == pytest.approx(before)


def test_an_order_from_a_clock_that_is_ahead_counts_at_once(worker):
    send(worker, "ana", "r1", "order", [0])
    send(worker, "bo", "r1", "order", [-0.1])
    now = relevance_of(worker, "ana", "r1")
    assert relevance_of(worker, "bo", "r1") == pytest.approx(now, rel=1e-3)
    assert relevance_of(worker, "bo", "r1", at=days_ago(0)) < now / 2


@pytest.mark.parametrize(("kind", "verb"), [("order", "ordered from"), ("booking", "booked")])
def test_reasons_do_not_say_that_a_person_went_where_they_only_ordered_or_booked(worker, kind, verb):
    send(worker, "ana", "r1", kind, [9, 1])
    assert f"You {verb} here twice" in reasons_for(worker, "r1", user_id="ana")
    items = worker.recommend(user_id="ana", explain=True).items
    cited = [reason.text for item in items for reason in item.reasons if reason.restaurant_id]
    assert cited and all(f"you {verb}" in text.lower() for text in cited)


def test_a_booking_ahead_is_not_among_the_times_that_a_person_went(worker):
    send(worker, "ana", "r1", "visit", [20, 10])
    send(worker, "ana", "r1", "booking", [-0.5])
    assert "You went here twice" in reasons_for(worker, "r1", user_id="ana")
