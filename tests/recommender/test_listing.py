"""Which restaurants may be listed: not the closed ones, and by `open_at` on each one's own clock."""

from dataclasses import replace

import pytest
from msgspec import structs

from megusta_common.errors import InvalidRequest
from megusta_recommender.api.recommender import Recommender
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.version import Version, write_version

MADRID, TOKYO = {"latitude": 40.42, "longitude": -3.7}, {"latitude": 35.68, "longitude": 139.7}
NOWHERE = {"latitude": None, "longitude": None}


@pytest.fixture
def with_facts(trained_home, dataset, tmp_path):
    """A recommender in which restaurants have other facts: `facts(restaurant_id)` gives each one's."""

    def with_facts(facts):
        restaurants = [structs.replace(each, **facts(each.restaurant_id)) for each in dataset.restaurants]
        model = Home(trained_home).current().model
        write_version(tmp_path / "v1", replace(dataset, restaurants=restaurants), model, 0, {})
        return Recommender.of(Version(tmp_path / "v1"))

    return with_facts


def test_a_closed_restaurant_is_in_no_list_and_its_reviews_still_count(
    with_facts, reader, regular, places, ids
):
    reviewed = {review.restaurant_id for review in reader.user(regular).reviews}
    closed = {*ids(reader.recommend(limit=3)), *ids(reader.similar(places[0], limit=3)), *reviewed}
    closing = with_facts(lambda id_: {"closed": id_ in closed})
    lists = [
        closing.recommend(limit=1000),
        closing.recommend(user_id=regular, include_visited=True, limit=1000, diversity=1),
        closing.recommend(user_ids=["nobody", "no one"], among=places, limit=1000),
        closing.recommend(price=[1, 2, 3, 4], limit=1000),
        dict(closing.recommend_all(1000, [regular]))[regular],
    ]
    assert all(set(ids(reply)) == set(places) - closed for reply in lists)
    assert set(ids(closing.similar(min(closed), limit=1000))) == set(places) - closed
    assert len(closing.recommend().items) == 10
    assert closing.restaurant(min(closed)).closed
    asked = {"user_id": regular, "restaurant_ids": places}
    assert closing.scores(**asked).items == reader.scores(**asked).items


@pytest.mark.parametrize(
    ("moment", "expected"),
    [
        ("2026-05-01T20:30", {"r1", "r2", "r3"}),
        ("2026-05-01T18:30:00.000Z", {"r1"}),  # as JavaScript's toISOString() writes it
        ("2026-01-02T18:30:00.000Z", set()),  # in winter, Madrid is an hour ahead and not two
        ("2026-01-02T19:30:00.000Z", {"r1"}),
        ("2026-05-01T20:30+09:00", {"r2"}),
        ("2026-05-02T00:30Z", {"r3"}),  # still Friday in New York
    ],
)
def test_a_time_with_an_offset_is_read_on_each_restaurants_clock(with_facts, ids, moment, expected):
    where = {"r1": MADRID, "r2": TOKYO, "r3": MADRID | {"timezone": "America/New_York"}}
    recommender = with_facts(
        lambda id_: where[id_] | {"hours": "Fr 20:00-21:00"} if id_ in where else {"hours": None}
    )
    assert set(ids(recommender.recommend(open_at=moment))) == expected


def test_an_offset_is_refused_where_time_zones_are_not_known(with_facts, places, ids):
    recommender = with_facts(lambda id_: {"hours": "24/7"} | (NOWHERE if id_ == "r1" else {}))
    assert set(ids(recommender.recommend(open_at="2026-05-01T20:30Z", limit=1000))) == set(places) - {"r1"}
    assert "r1" in ids(recommender.recommend(open_at="2026-05-01T20:30", limit=1000))
    with pytest.raises(InvalidRequest, match=r"time zone of 1 .*'r1'.*open_at"):
        recommender.recommend(open_at="2026-05-01T20:30Z", among=["r1", "r2"])
    with pytest.raises(InvalidRequest, match="open_at"):
        recommender.recommend(open_at="0001-01-01T00:00+09:00")


def test_the_overview_counts_a_names_spellings_as_one(with_facts):
    cities = {"r1": "gijon", "r2": "Gijón", "r3": "Gijón", "r4": "GIJON"}
    cities |= dict.fromkeys(("r5", "r6", "r7"), "Oviedo")
    overview = with_facts(
        lambda id_: {"city": cities.get(id_), "categories": (cities.get(id_, "Bar"),)}
    ).overview()
    assert overview.cities == ["Gijón", "Oviedo"]
    assert overview.categories == ["Bar", "Gijón", "Oviedo"]
