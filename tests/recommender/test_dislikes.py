"""A dislike never promotes: it is charged to `relevance`, and a chain that was only disliked comes last."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from megusta_recommender.api.recommender import Recommender
from megusta_recommender.ranking.ranker import Calibration
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.version import Version, write_version


@pytest.fixture(scope="module")
def publish(trained_home, dataset, tmp_path_factory):
    """The trained model, changed, with some restaurants renamed."""

    def publish(names, **changes):
        renamed = [
            structs.replace(each, name=names.get(each.restaurant_id, each.name))
            for each in dataset.restaurants
        ]
        model, folder = Home(trained_home).current().model, tmp_path_factory.mktemp("v")
        model = replace(
            model.with_restaurants(np.arange(len(renamed)), renamed, model.catalogue.photo_features),
            **changes,
        )
        write_version(folder, replace(dataset, restaurants=renamed), model, 0, {})
        return Recommender.of(Version(folder))

    return publish


@pytest.fixture(scope="module")
def branches(reader, ids):
    """The most popular restaurants, which a list would otherwise be full of."""
    return ids(reader.recommend(limit=30))


@pytest.fixture(scope="module")
def chained(publish, branches):
    spellings = ["Burger Barn", "BURGER BARN", "Bürger-Barn"]
    return publish({id_: spellings[number % 3] for number, id_ in enumerate(branches)}, candidates=20)


@settings(max_examples=25)
@given(
    st.lists(st.integers(1, 3), min_size=1, max_size=3),
    st.integers(1, 80),
    st.sampled_from([None, 0, 1]),
    st.booleans(),
)
def test_no_branch_of_a_chain_that_was_only_disliked(
    chained, branches, ids, ratings, limit, diversity, visited
):
    history = [
        {"restaurant_id": id_, "rating": rating} for id_, rating in zip(branches, ratings, strict=False)
    ]
    listed = ids(
        chained.recommend(history=history, limit=limit, diversity=diversity, include_visited=visited)
    )
    assert len(set(listed)) == limit and not set(listed) & set(branches)


@pytest.mark.parametrize("other", [5, None], ids=["a like", "a visit"])
def test_one_good_time_at_a_chain_keeps_it_in_the_running(chained, branches, ids, other):
    history = [{"restaurant_id": branches[0], "rating": 1}, {"restaurant_id": branches[1], "rating": other}]
    assert set(ids(chained.recommend(history=history))) & set(branches)


def test_a_disliked_chain_comes_last_where_nothing_else_is_left(chained, branches, places, ids):
    history = [{"restaurant_id": branches[0], "rating": 1}]
    items = chained.recommend(history=history, limit=1000).items
    assert len(items) == len(places) - 1
    assert {item.restaurant_id for item in items[-29:]} == set(branches[1:])
    assert [item.relevance == 0 for item in items] == [False] * (len(items) - 29) + [True] * 29


def test_users_and_groups_get_no_branch_either(chained, dataset, places, branches, ids):
    reviews = dataset.reviews[np.isin(np.array(places)[dataset.reviews.restaurant], branches)]
    users = np.setdiff1d(reviews.user, reviews.user[~(reviews.rating < 4)])
    user_ids = [dataset.user_ids[user] for user in users]
    assert len(user_ids) > 5
    lists = [reply for _, reply in chained.recommend_all(40, user_ids)]
    lists.append(chained.recommend(user_ids=["nobody", user_ids[0]], limit=40))
    assert all(len(reply.items) == 40 and not set(ids(reply)) & set(branches) for reply in lists)
    assert chained.scores(user_id=user_ids[0], restaurant_ids=branches[:1]).items[0].relevance == 0


@pytest.mark.parametrize(("threshold", "cost"), [(0.9, 0.6), (0.75, 0.6), (0.5, 0.2)])
def test_each_expected_dislike_is_charged_and_less_where_they_are_common(publish, places, threshold, cost):
    calibration = Calibration(slope=1, intercept=1, threshold=threshold)
    free, charged = (
        publish({}, dislike_cost=setting, calibration=calibration).scores(restaurant_ids=places).items
        for setting in (0, 0.6)
    )
    for before, after in zip(free, charged, strict=True):
        odds = (1 - before.score) / before.score
        assert after.score == before.score
        assert after.relevance == pytest.approx(before.relevance * math.exp(-min(cost * odds, 30)), rel=1e-3)
