"""Restaurants that are put or patched. An edit holds until DATA changes that field."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from msgspec import structs

from megusta_common.errors import InvalidRequest, NotFound
from megusta_recommender.data.dataset import Restaurant
from tests.recommender.conftest import on_both_stores

DELISTED = structs.asdict(Restaurant("r1", closed=True))


@on_both_stores
def test_a_patch_changes_only_its_fields_in_every_worker(worker, other_worker, ids):
    before = worker.restaurant("r1")
    worker.patch_restaurant("r1", closed=True, categories=None, timezone="Europe/Madrid")
    other_worker.patch_restaurant("r1", name="Nova")
    expected = structs.replace(before, closed=True, categories=(), timezone="Europe/Madrid", name="Nova")
    assert worker.restaurant("r1") == other_worker.patch_restaurant("r1") == expected
    assert other_worker.recommend(among=["r1"]).items == []
    worker.patch_restaurant("r1", closed=None, latitude=None, longitude=None)
    assert ids(other_worker.recommend(among=["r1"])) == ["r1"] and worker.restaurant("r1").latitude is None


@pytest.mark.parametrize(
    "fields",
    [
        {"latitude": 1},
        {"latitude": None},
        {"latitude": 1, "longitude": None},
        {"timezone": "../etc"},
        {"hours": "lunchtime"},
        {"closed": "yes"},
    ],
)
def test_a_bad_patch_is_refused(reader, fields):
    with pytest.raises(InvalidRequest, match=next(iter(fields))):
        reader.patch_restaurant("r1", **fields)


@on_both_stores
def test_patches_at_the_same_time_all_count(worker, other_worker, places):
    patches = [{"name": "Nova"}, {"price": 1}, {"city": "Lugo"}, {"closed": True}]
    with ThreadPoolExecutor(4) as pool:
        jobs = [
            pool.submit((worker, other_worker)[number % 2].patch_restaurant, restaurant_id, **patch)
            for restaurant_id in places[:5]
            for number, patch in enumerate(patches)
        ]
    assert all(job.result() for job in jobs)
    after = {(each.name, each.price, each.city, each.closed) for each in map(worker.restaurant, places[:5])}
    assert after == {("Nova", 1, "Lugo", True)}


@on_both_stores
@pytest.mark.parametrize("method", ["put_restaurant", "patch_restaurant"])
def test_an_edit_lapses_for_good_when_data_changes_its_field(worker, opened, home, dataset, retrain, method):
    def shown(version=None):
        restaurant = worker.restaurant("r1", version)
        return restaurant.name, restaurant.city

    name = worker.restaurant("r1").name
    getattr(worker, method)("r1", name="Edited", city="Edited")
    retrain(home, dataset, r1={"hours": "24/7"})
    assert shown() == ("Edited", "Edited") and worker.restaurant("r1").hours == "24/7"
    retrain(home, dataset, r1={"name": "New"})
    assert shown() == ("New", "Edited") and shown("v1") == shown("v2") == ("Edited", "Edited")
    retrain(home, dataset)
    assert shown() == (name, "Edited")
    worker.patch_restaurant("r1", name="Again")
    retrain(home, dataset)
    assert shown() == shown("v3") == ("Again", "Edited")


def test_a_version_that_is_staged_or_rolled_back_ends_no_edit(worker, opened, home, dataset, retrain):
    worker.patch_restaurant("r1", name="Edited")
    staged = retrain(home, dataset, promote=False, r1={"name": "Broken"})
    assert (worker.restaurant("r1").name, worker.restaurant("r1", staged).name) == ("Edited", "Broken")
    opened.promote(staged)
    opened.rollback()
    retrain(home, dataset)
    assert worker.restaurant("r1").name == "Edited"

    # This edit comes after DATA's change, which only a staged version has seen.
    retrain(home, dataset, promote=False, r2={"name": "New"})
    worker.patch_restaurant("r2", name="Edited")
    retrain(home, dataset, r2={"name": "New"})
    assert worker.restaurant("r2").name == "Edited"


def test_a_position_lapses_whole(worker, home, dataset, retrain):
    longitude = worker.restaurant("r1").longitude
    worker.patch_restaurant("r1", latitude=1, longitude=2)
    retrain(home, dataset, r1={"latitude": 40.0})
    assert (worker.restaurant("r1").latitude, worker.restaurant("r1").longitude) == (40, longitude)


def test_leaving_the_table_closes_an_edited_restaurant_but_not_one_that_was_never_in_it(
    worker, home, dataset, retrain
):
    worker.put_restaurant("r1", name="Edited")
    worker.put_restaurant("nova", name="Nova", price=1)
    reviewed = replace(dataset, restaurants=[*dataset.restaurants, Restaurant("nova", closed=True)])
    for _ in range(2):
        retrain(home, reviewed, r1=DELISTED)
        assert (worker.restaurant("r1").name, worker.restaurant("r1").closed) == ("Edited", True)
        assert not worker.restaurant("nova").closed
    retrain(home, reviewed, nova={"name": "Listed", "closed": False})
    assert (worker.restaurant("nova").name, worker.restaurant("nova").price) == ("Listed", 1)
    assert not worker.restaurant("r1").closed


def test_a_deleted_restaurant_takes_no_patch_and_keeps_a_put(worker, home, dataset, retrain):
    last = dataset.restaurants[-1].restaurant_id
    worker.patch_restaurant(last, price=1)
    worker.delete_restaurant(last)
    with pytest.raises(NotFound):
        worker.patch_restaurant(last, price=2)
    retrain(home, dataset)
    worker.put_restaurant(last, name="Reopened")
    retrain(home, dataset)
    assert (worker.restaurant(last).name, worker.restaurant(last).price) == ("Reopened", None)


def test_a_patch_does_not_add_a_restaurant_to_a_version_that_lacks_it(worker, opened, home, dataset, retrain):
    retrain(home, replace(dataset, restaurants=[*dataset.restaurants, Restaurant("nova", "Nova")]))
    worker.patch_restaurant("nova", price=1)
    opened.rollback()
    assert worker.recommend(among=["nova"]).items == [] and worker.restaurant("nova", "v2").price == 1
