"""Pages, rules, preferences, fatigue, exploration and audiences, through `Recommender`."""

import time
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from benchmarks import exploration
from megusta_common.errors import InvalidRequest, NotFound
from megusta_recommender.data.dataset import Restaurant, today
from megusta_recommender.live import explorer
from megusta_recommender.registry.home import Home
from tests.recommender.conftest import on_both_stores


def pages(ask, **fields):
    cursor = None
    while True:
        yield (page := ask(cursor=cursor, **fields))
        if not (cursor := page.next):
            return


def send(worker, user_id, kind, *restaurant_ids):
    worker.feedback(
        events=[{"user_id": user_id, "restaurant_id": id_, "type": kind} for id_ in restaurant_ids]
    )


def serving(dataset, category):
    return [each.restaurant_id for each in dataset.restaurants if category in each.categories]


def test_a_cursor_goes_a_thousand_deep_across_workers_feedback_and_a_promotion(
    worker, other_worker, opened, republish, regular, ids
):
    with closing(opened.open_store()) as store, store.writing() as writer:
        for number in range(1100):
            writer.put_restaurant(Restaurant(f"added-{number}", categories=("Pizza",)))
    seen, cursor, versions = [], None, set()
    for number in range(12):
        page = (worker, other_worker)[number % 2].recommend(user_id=regular, limit=90, cursor=cursor)
        seen, cursor = seen + ids(page), page.next
        versions.add(page.version)
        send(worker, regular, "order", seen[-1])
        if number == 3:
            republish()
    assert len(seen) == len(set(seen)) == 1000 and cursor is None and versions == {"v1", "v2"}


@settings(max_examples=15)
@given(st.integers(1, 70), st.sampled_from([None, 0, 0.7]), st.booleans())
def test_pages_leave_no_gap(reader, regular, ids, limit, diversity, as_group):
    who = {"user_ids": [regular, "u1"]} if as_group else {"user_id": regular}
    whole = reader.recommend(limit=1000, price=[1, 2], **who)
    paged = list(pages(reader.recommend, limit=limit, price=[1, 2], diversity=diversity, **who))
    listed = [id_ for page in paged for id_ in ids(page)]
    assert whole.next is None and all(len(page.items) == limit for page in paged[:-1]) and paged[-1].items
    assert sorted(listed) == sorted(ids(whole)) and (diversity or listed == ids(whole))


def test_similar_and_searches_have_pages(reader, dataset, ids):
    photo = dataset.photos.paths[0].read_bytes()
    for ask in (
        lambda **fields: reader.similar("r1", price=1, **fields),
        lambda **fields: reader.search("pizza", **fields),
        lambda **fields: reader.search(photo, categories="Pizza", **fields),
    ):
        paged = [id_ for page in pages(ask, limit=6) for id_ in ids(page)]
        assert len(paged) > 6 and sorted(paged) == sorted(ids(ask(limit=1000)))


def test_a_forged_foreign_or_stale_cursor_is_refused(reader, regular, monkeypatch):
    cursor = reader.recommend(user_id=regular).next
    flipped = cursor[:30] + "AB"[cursor[30] == "A"] + cursor[31:]
    for forged in flipped, cursor[:-7], cursor + "AAAA", "", "é", "page 2":
        with pytest.raises(InvalidRequest, match=r"not the `next`.*cursor"):
            reader.recommend(user_id=regular, cursor=forged)
    for other in (
        {"user_id": "u2"},
        {"user_id": regular, "price": 1},
        {"user_id": regular, "only_visited": True},
    ):
        with pytest.raises(InvalidRequest, match="another user or other filters"):
            reader.recommend(cursor=cursor, **other)
    later = time.time() + 25 * 3600
    monkeypatch.setattr("megusta_recommender.api.cursors.time", type("Clock", (), {"time": lambda: later}))
    with pytest.raises(InvalidRequest, match="stale"):
        reader.recommend(user_id=regular, cursor=cursor)


@on_both_stores
def test_rules_move_items_and_leave_their_scores(worker, other_worker, regular, ids):
    before = worker.recommend(user_id=regular, limit=1000)
    order, scores = ids(before), {item.restaurant_id: item.score for item in before.items}
    worker.put_rule("ad", action="pin", restaurant_ids=[order[40], order[0], "nowhere"], position=3)
    worker.put_rule("deal", action="boost", restaurant_ids=[order[45]], factor=1e6)
    worker.put_rule("ban", action="block", restaurant_ids=[order[1]])
    reply = other_worker.recommend(user_id=regular, limit=6)
    assert ids(reply) == [order[at] for at in (45, 2, 40, 0, 3, 4)]
    assert [item.promoted for item in reply.items] == [True, False, True, True, False, False]
    assert [item.score for item in reply.items] == pytest.approx([scores[id_] for id_ in ids(reply)])
    assert [id_ for page in pages(worker.recommend, user_id=regular, limit=3) for id_ in ids(page)][
        :6
    ] == ids(reply)
    assert ids(dict(worker.recommend_all(6, [regular]))[regular]) == ids(reply)
    assert order[1] not in ids(worker.similar(order[2], limit=1000)) + ids(
        worker.recommend(user_ids=["a", "b"], limit=1000)
    )
    assert other_worker.rule("ad").unknown_restaurants == ["nowhere"]

    for rule in other_worker.rules().items:
        other_worker.delete_rule(rule.name)
    assert worker.recommend(user_id=regular, limit=1000) == before
    with pytest.raises(NotFound, match="no rule 'ad'"):
        worker.rule("ad")


def test_rules_respect_filters_needs_dismissals_dates_and_cities(worker, regular, ids):
    def first(**fields):
        return ids(worker.recommend(**{"user_id": "ana", "at": "2030-05-02T23:00"} | fields))[0]

    pinned = worker.recommend(limit=80).items[-1]
    id_, rule = (
        pinned.restaurant_id,
        {"action": "pin", "position": 1, "from_": "2030-05-01", "until": "2030-05-02"},
    )
    assert not worker.put_rule("ad", restaurant_ids=[id_], **rule).active
    assert first() == first(user_id=None, user_ids=["ana", "ben"]) == id_
    assert id_ not in (
        first(at=None),
        first(at="2030-05-03"),
        first(exclude=[id_]),
        first(price=pinned.price % 3 + 1),
    )
    worker.patch_restaurant("r1" if id_ != "r1" else "r2", attributes=["vegan"])
    worker.put_preferences("vegan", attributes=["vegan"])
    send(worker, "bored", "dismiss", id_)
    send(worker, "been", "visit", id_)
    worker.feedback(events=[{"user_id": "cross", "restaurant_id": id_, "rating": 1}])
    assert id_ not in [first(user_id=each) for each in ("vegan", "bored", "been")]
    assert first(user_id="cross", include_visited=True) != id_
    worker.put_rule("ad", restaurant_ids=[id_], city="villamar", **rule)
    assert first() != id_ == first(city="Villamar")


def test_a_wide_boost_and_a_pin_past_the_end(worker, dataset, places, ids):
    worker.put_rule("half", action="boost", restaurant_ids=places[60:], factor=1e4)
    assert all(
        item.promoted and item.restaurant_id in places[60:] for item in worker.recommend(limit=40).items
    )
    worker.put_rule("late", action="pin", restaurant_ids=[places[61]], position=500)
    assert ids(worker.recommend(among=places[58:62]))[-1] == places[61]
    assert places[61] not in ids(worker.recommend(among=places[58:62], limit=3))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"action": "pin"}, "needs a `position`"),
        ({"action": "block", "factor": 2}, "Only a boost"),
        ({"action": "boost", "factor": 0}, "factor"),
        ({"action": "block", "until": "soon"}, "until"),
        ({"action": "block", "from": "2030-01-02", "until": "2030-01-01"}, "must come after"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused(reader, fields, cause):
    with pytest.raises(InvalidRequest, match=cause):
        reader.put_rule("bad", restaurant_ids=["r1"], **fields)


@on_both_stores
def test_likes_count_at_once_and_fade_and_needs_never_do(worker, other_worker, dataset, places, ids):
    def sushi_in_ten():
        return len(set(ids(other_worker.recommend(user_id="ana"))) & set(sushi))

    sushi, usual = serving(dataset, "Sushi"), worker.scores(restaurant_ids=places).items
    before = sushi_in_ten()
    worker.put_preferences("ana", categories=["sushi"])
    reply = other_worker.recommend(user_id="ana", explain=True)
    assert reply.personalized and sushi_in_ten() >= before + 3
    assert any(
        reason.text == "Sushi, which you said you like" for item in reply.items for reason in item.reasons
    )
    for old, new in zip(usual, other_worker.scores(user_id="ana", restaurant_ids=places).items, strict=True):
        assert new.score == old.score and (new.relevance > old.relevance) == (new.restaurant_id in sushi)

    vegan = [*serving(dataset, "Pizza")[:2], *sushi[:3]]
    for restaurant_id in vegan:
        worker.patch_restaurant(restaurant_id, attributes=["Vegan", "terrace"])
    assert sorted(ids(worker.recommend(attributes=["vegan", "terrace"]))) == sorted(vegan)
    assert (
        not worker.recommend(attributes=["vegan", "wifi"]).items + worker.recommend(categories="vegan").items
    )
    worker.put_preferences("ben", attributes=["vegan"], exclude_categories=["Pizza"])
    elsewhere = [id_ for id_ in places if id_ not in sushi + vegan][:50]
    for user_id in "ana", "ben", "silent":
        send(worker, user_id, "visit", *elsewhere)
    assert other_worker.recommend(user_id="ana") == other_worker.recommend(user_id="silent")
    for reply in (
        other_worker.recommend(user_id="ben"),
        other_worker.recommend(user_ids=["ana", "ben"]),
        other_worker.similar(elsewhere[0], user_id="ben"),
        dict(other_worker.recommend_all(user_ids=["ana", "ben"]))["ben"],
    ):
        assert sorted(ids(reply)) == sorted(sushi[:3])
    assert other_worker.score_pairs(["ben", "ana"], vegan[:1] * 2).relevance.astype(bool).tolist() == [
        False,
        True,
    ]
    assert other_worker.user("ben").preferences.attributes == ("vegan",)
    worker.put_preferences("ben")
    assert len(other_worker.recommend(user_id="ben").items) == 10


@on_both_stores
def test_an_anonymous_id_is_merged_into_an_account(worker, other_worker, regular, picture):
    trained = worker.user(regular)
    for user_id in "cookie", "twin":
        send(worker, user_id, "order", "r1", "r2")
        send(worker, user_id, "dismiss", "r3")
    worker.feedback(events=[{"user_id": "cookie", "restaurant_id": "r1", "photo": picture(1), "rating": 5}])
    worker.feedback(events=[{"user_id": "twin", "restaurant_id": "r1", "rating": 5}])
    for user_id in "ana", "twin":
        send(worker, user_id, "click", "r4")
    worker.put_preferences("cookie", exclude_categories=["Pizza"])
    worker.put_preferences("ana", exclude_categories=["Sushi"])
    worker.put_preferences("twin", exclude_categories=["Sushi", "Pizza"])
    shown = worker.recommend(user_id="cookie")

    assert [worker.merge_user("ana", anonymous_id="cookie").merged_events for _ in range(2)] == [4, 0]
    merged, twin = (other_worker.recommend(user_id=each, preview=True).items for each in ("ana", "twin"))
    assert [item.restaurant_id for item in merged] == [item.restaurant_id for item in twin]
    assert [each.request_id for each in worker.logged_lists(user_id="ana").items] == [shown.request_id]
    assert other_worker.thumbnail("r1", other_worker.user("ana").photos[0].photo_id)
    with pytest.raises(NotFound):
        other_worker.user("cookie")
    worker.merge_user("ben", anonymous_id=regular)  # one that only the version knows
    assert other_worker.user("ben").reviews == trained.reviews
    with pytest.raises(InvalidRequest, match="anonymous_id"):
        worker.merge_user("ana", anonymous_id=" ana")


@on_both_stores
def test_what_is_passed_over_sinks_and_comes_back(worker, other_worker, regular, ids):
    def listed(day, time="12:00", asked=worker, **fields):
        return ids(asked.recommend(user_id=regular, limit=5, at=f"2030-01-{day:02}T{time}Z", **fields))

    for day in range(1, 9):
        first = listed(day, preview=True)
    assert listed(9) == first
    assert [listed(9, f"12:{minute}") for minute in range(10, 60, 10)] == [first] * 5  # within a session
    days = [listed(day) for day in range(10, 16)]
    assert days[0] == first and len({id_ for day in days for id_ in day}) > 5
    worker.logged_lists()
    assert listed(15, "12:20", other_worker) == days[-1] != first
    assert listed(31, preview=True) == first

    assert listed(16, preview=True) != first
    worker.patch_settings(fatigue=False)
    assert listed(16, preview=True) == first


def test_a_response_keeps_a_restaurant_from_sinking(worker, ids):
    def hourly_favourites(user_id):
        times = (datetime.now(UTC) + timedelta(hours=hours) for hours in range(1, 13))
        return {ids(worker.recommend(user_id=user_id, at=at, among=among, limit=1))[0] for at in times}

    among = ids(worker.recommend(limit=4))
    send(worker, "keen", "click", among[0])
    assert hourly_favourites("keen") == {among[0]} and len(hourly_favourites("idle")) > 1


def test_a_new_restaurant_gets_a_bounded_share_among_those_whom_it_suits(worker, dataset, ids, monkeypatch):
    def explored(user_id, limit=10):
        return [
            (at, x.restaurant_id)
            for at, x in enumerate(worker.recommend(user_id=user_id, limit=limit).items)
            if x.explored
        ]

    monkeypatch.setattr(explorer, "REFRESH_SECONDS", 0)
    monkeypatch.setattr(explorer, "REFRESH_SHARE", 1e9)
    beside = worker.restaurant(serving(dataset, "Sushi")[0])
    for number in range(4):
        worker.put_restaurant(
            f"new-{number}",
            categories=beside.categories,
            latitude=beside.latitude,
            longitude=beside.longitude,
        )
    worker.put_restaurant("abroad", categories=beside.categories, latitude=0.5, longitude=100)
    send(worker, "fan", "order", *serving(dataset, "Sushi")[:3])
    send(worker, "other", "order", *serving(dataset, "Pizza")[:3])
    worker.put_preferences("newcomer", categories=["Sushi"])
    worker.put_rule("low", action="boost", restaurant_ids=[f"new-{n}" for n in range(4)], factor=1e-3)

    ((index, id_),) = explored("fan")
    assert index >= 4 and id_.startswith("new-") and explored("fan") == [(index, id_)]
    assert len(explored("fan", 30)) == 3 and len(explored("newcomer")) == 1 and not explored("other", 30)
    worker.patch_settings(new_share=0.3)
    assert len(explored("fan")) == 3
    worker.feedback(
        events=[{"user_id": f"d{n}", "restaurant_id": f"new-{r}"} for n in range(50) for r in range(3)]
    )
    assert [id_ for _, id_ in explored("fan")] == ["new-3"]
    worker.patch_settings(new_share=0, little_known_share=0)
    assert not explored("fan", 50)


def test_a_restaurant_that_arrives_in_data_is_new_for_thirty_days_unless_it_is_one_of_an_import(
    worker, home, dataset, retrain, monkeypatch
):
    def explored():
        return [x.restaurant_id for x in worker.recommend(user_id="fan").items if x.explored]

    def with_copies(count):
        copies = [structs.replace(beside, restaurant_id=f"new-{n}", name=None) for n in range(count)]
        return replace(dataset, restaurants=[*dataset.restaurants, *copies])

    monkeypatch.setattr(explorer, "REFRESH_SECONDS", 0)
    monkeypatch.setattr(explorer, "REFRESH_SHARE", 1e9)
    sushi = serving(dataset, "Sushi")
    beside = next(each for each in dataset.restaurants if each.restaurant_id == sushi[0])
    worker.put_preferences("fan", categories=["Sushi"])
    worker.patch_settings(little_known_share=0)
    worker.put_rule("low", action="boost", restaurant_ids=["new-0"], factor=1e-3)
    retrain(home, with_copies(1))
    assert explored() == ["new-0"]
    first = Home(home).current().openings
    retrain(home, with_copies(100))
    assert Home(home).current().openings == first and explored() == ["new-0"]
    monkeypatch.setattr(explorer, "today", lambda: today() + 31)
    assert explored() == []


def test_in_a_simulation_a_good_new_restaurant_takes_the_slots_of_poor_ones(trained_home):
    first, *_, last = exploration.simulate(
        trained_home,
        0.1,
        days=4,
        lists=300,
        good=3,
        poor=3,
        start=datetime(2030, 1, 1, tzinfo=UTC),
        twins=True,
    )
    assert last.good_shown / last.poor_shown > 1.5 * first.good_shown / first.poor_shown
    assert last.good_diners > 2 * last.poor_diners


def test_similar_does_not_fill_up_with_one_chain(worker, dataset, ids):
    branches = serving(dataset, "Burgers")[:8]
    for restaurant_id in branches:
        worker.patch_restaurant(restaurant_id, name="Burger Barn")
    assert len(set(ids(worker.similar(branches[0], all_branches=True))) & set(branches)) > 4
    first, second, *rest = pages(lambda **fields: worker.similar(branches[0], **fields))
    assert len(set(ids(first) + ids(second)) & set(branches)) == 1
    assert set(branches[1:]) <= {id_ for page in (first, second, *rest) for id_ in ids(page)}


@on_both_stores
def test_an_audience_is_those_who_have_not_been_and_could_be_shown_it(worker, dataset):
    target, *others = serving(dataset, "Sushi")
    row = [each.restaurant_id for each in dataset.restaurants].index(target)
    been = {dataset.user_ids[user] for user in dataset.reviews.user[dataset.reviews.restaurant == row]}
    for user_id in "fan", "bored", "vegan", "went", "gone":
        send(worker, user_id, "order", *others)
    send(worker, "bored", "dismiss", target)
    send(worker, "went", "order", target)
    worker.put_preferences("vegan", attributes=["vegan"])
    worker.erase_user("gone")
    users = [user.user_id for user in worker.audience(target, limit=1000).users]
    assert (
        len(users) > 300
        and "fan" in users[:100]
        and not {*been, "bored", "vegan", "went", "gone"} & set(users)
    )

    def sushi_share(user_ids):
        return sum(
            review.restaurant_id in others for each in user_ids for review in worker.user(each).reviews
        )

    assert sushi_share(users[:20]) > 3 * sushi_share(users[-20:])
