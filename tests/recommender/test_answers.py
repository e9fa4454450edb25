import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from megusta_common.errors import Conflict, InvalidRequest, NotFound
from megusta_embeddings.decoding import PhotoError
from megusta_recommender.api.recommender import Recommender
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.version import Version, write_version
from megusta_recommender.schemas.requests import RecommendationsRequest


def relevance(recommender, user_id, places):
    return np.array(
        [item.relevance for item in recommender.scores(user_id=user_id, restaurant_ids=places).items]
    )


def test_a_list_is_the_best_unvisited_places_with_the_figures_of_scores(reader, regular, places, ids):
    visited = {review.restaurant_id for review in reader.user(regular).reviews}
    reply = reader.recommend(user_id=regular, limit=1000, diversity=0)
    assert reply.personalized
    assert sorted(ids(reply)) == sorted(set(places) - visited)
    figures = [item.relevance for item in reply.items]
    assert figures == sorted(figures, reverse=True)
    assert figures == pytest.approx(relevance(reader, regular, ids(reply)), rel=1e-3)
    assert len(reader.recommend(user_id=regular, limit=1000, include_visited=True).items) == len(places)


def test_scores_keep_the_order_asked_and_are_null_for_the_unknown(reader, regular, places, ids):
    asked = [places[3], "nowhere", places[0], places[3]]
    reply = reader.scores(user_id=regular, restaurant_ids=asked)
    assert ids(reply) == asked
    first, unknown, _, again = reply.items
    assert (unknown.score, unknown.like, unknown.relevance) == (None, None, None)
    assert first == again and 0 < first.score < 1 and isinstance(first.like, bool)
    assert reader.scores(user_id=regular, restaurant_ids=[]).items == []


def test_a_stranger_gets_a_full_list(reader):
    reply = reader.recommend(user_id="nobody")
    assert not reply.personalized and len(reply.items) == 10
    assert reply == reader.recommend() == reader.recommend(history=[{"restaurant_id": "nowhere"}])


def test_a_history_must_be_on_the_scale(reader, places):
    with pytest.raises(InvalidRequest, match=r"1 to 5.*history\[0\].rating"):
        reader.recommend(history=[{"restaurant_id": places[0], "rating": 6}])


def test_among_and_exclude(reader, places, ids):
    history = [{"restaurant_id": places[0], "rating": 5}]
    reply = reader.recommend(history=history, among=[*places[:4], places[2], "nowhere"], exclude=[places[1]])
    assert sorted(ids(reply)) == sorted(places[2:4])
    assert reader.recommend(among=[], explain=True, diversity=1).items == []
    assert reader.recommend(exclude=places).items == []


def test_a_selective_filter_still_fills_the_list(reader, dataset, regular, ids):
    category = dataset.restaurants[0].categories[0]
    matching = [p.restaurant_id for p in dataset.restaurants if category in p.categories and p.price == 2]
    reply = reader.recommend(
        user_id=regular, include_visited=True, categories=[category], price=2, limit=len(matching)
    )
    assert sorted(ids(reply)) == sorted(matching)


def test_diversity_changes_which_restaurants_come_back_and_not_their_figures(reader, dataset, ids):
    def lists(limit, diversity):
        return [reply for _, reply in reader.recommend_all(limit, dataset.user_ids[:10], diversity=diversity)]

    def cuisines(diversity):
        return sum(len({item.categories for item in reply.items}) for reply in lists(10, diversity))

    assert cuisines(1) > cuisines(0.2) > cuisines(0)
    for plain, varied, whole in zip(lists(10, 0), lists(10, 1), lists(1000, 0), strict=True):
        assert len(set(ids(varied))) == 10 and set(ids(plain)) != set(ids(varied))
        assert ids(plain)[0] == ids(varied)[0]
        scores = {item.restaurant_id: item.score for item in whole.items}
        assert [item.score for item in varied.items] == pytest.approx([scores[id_] for id_ in ids(varied)])


@pytest.mark.parametrize("candidates", [5, 1000])
def test_no_list_opens_with_five_branches_of_one_chain(
    trained_home, reader, dataset, tmp_path, ids, candidates
):
    """All but the least liked place are one chain, so with few candidates the other is not even drawn."""
    other = ids(reader.recommend(limit=1000))[-1]
    renamed = [
        p if p.restaurant_id == other else structs.replace(p, name="Burger Barn") for p in dataset.restaurants
    ]
    model = Home(trained_home).current().model
    model = model.with_restaurants(np.arange(len(renamed)), renamed, model.catalogue.photo_features)
    write_version(
        tmp_path,
        replace(dataset, restaurants=renamed),
        replace(model, candidates=candidates),
        0,
        {},
    )
    chained = Recommender.of(Version(tmp_path))

    for limit in 5, 8:
        plain, usual, varied = (ids(chained.recommend(limit=limit, diversity=one)) for one in (0, None, 1))
        assert usual == [*plain[:4], other, *plain[4:-1]] and other in varied[:5]
        assert len(set(plain)) == len(set(varied)) == limit and other not in plain
    assert other not in ids(chained.recommend(limit=4))
    assert len(chained.recommend(limit=5, exclude=[other]).items) == 5
    with pytest.raises(Conflict, match="without photos"):
        chained.search(dataset.photos.paths[0].read_bytes())


def test_a_group_is_ordered_by_its_least_happy_member(reader, dataset, places, ids):
    group = dataset.user_ids[:3]
    visited = {review.restaurant_id for member in group for review in reader.user(member).reviews}
    open_to_all = [place for place in places if place not in visited]
    least = np.min([relevance(reader, member, open_to_all) for member in group], axis=0)
    reply = reader.recommend(user_ids=group, diversity=0, explain=True)
    assert ids(reply) == [open_to_all[i] for i in np.argsort(-least)[:10]]
    assert [item.relevance for item in reply.items] == pytest.approx(np.sort(least)[::-1][:10], rel=1e-3)
    assert all(item.effects for item in reply.items) and any(item.reasons for item in reply.items)


def test_a_cited_review_moves_the_item_by_as_much_as_is_said(reader, regular):
    history = [
        {"restaurant_id": r.restaurant_id, "rating": r.rating} for r in reader.user(regular).reviews[:8]
    ]

    def log_odds(item):
        return math.log(item.relevance / (1 - item.relevance))

    for item in reader.recommend(history=history, limit=3, explain=True).items:
        assert {each.kind for each in item.effects} == {"review", "signal"}
        for cited in (each for each in item.reasons + item.effects if each.kind == "review"):
            others = [visit for visit in history if visit["restaurant_id"] != cited.restaurant_id]
            (without,) = reader.recommend(history=others, among=[item.restaurant_id]).items
            assert log_odds(item) - log_odds(without) == pytest.approx(cited.effect, abs=1e-3)
    assert all(item.reasons for item in reader.recommend(explain=True).items)


@pytest.mark.parametrize(
    "odd", [{}, {"limit": 3}, {"include_visited": True}, {"price": [1]}, {"among": ["r3"]}]
)
def test_a_batch_answers_each_request_as_it_would_alone(reader, dataset, ids, odd):
    users = dataset.user_ids[:4]
    batch = [RecommendationsRequest(user_id=user, **odd if user == users[2] else {}) for user in users]
    assert list(map(ids, reader.recommend_batch(batch))) == [ids(reader.recommend(each)) for each in batch]


def test_restaurants_that_came_and_went_leave_explanations_as_they_were(worker, regular):
    before = worker.recommend(user_id=regular, explain=True).items
    for number in range(70):
        worker.put_restaurant(f"pop-up {number}")
        worker.delete_restaurant(f"pop-up {number}")
    assert worker.recommend(user_id=regular, explain=True).items == before


def test_an_item_carries_the_photo_that_appeals_most(reader, dataset):
    chosen = {}
    for user_id in dataset.user_ids[:5]:
        for item in reader.recommend(
            user_id=user_id, among=[p.restaurant_id for p in dataset.restaurants[:20]]
        ).items:
            photos = [photo.photo_id for photo in reader.photos(item.restaurant_id, user_id).items]
            assert item.photo_id == next(iter(photos), None)
            chosen.setdefault(item.restaurant_id, set()).add(item.photo_id)
    assert max(map(len, chosen.values())) > 1


def test_a_photo_finds_its_restaurant(reader, dataset, places, ids):
    photo, place = dataset.photos.paths[7].read_bytes(), places[dataset.photos.restaurant[7]]
    reply = reader.search(photo, limit=30)
    best = reply.items[0]
    assert (best.restaurant_id, best.photo_id) == (place, dataset.photos.ids[7])
    assert best.similarity == pytest.approx(1, abs=0.01)
    assert len(set(ids(reply))) == 30
    assert place not in ids(reader.search(photo, exclude=[place]))
    assert reader.thumbnail(place, best.photo_id).startswith(b"\xff\xd8")
    assert np.any(reader.embed(photo).vector)
    with pytest.raises(PhotoError, match="photo"):
        reader.search(b"not a picture")


def test_similar_places(reader, places, ids):
    reply = reader.similar(places[0], limit=5, price=2)
    assert [item.price for item in reply.items] == [2] * 5 and places[0] not in ids(reply)
    with pytest.raises(NotFound, match="nowhere"):
        reader.similar("nowhere")


def test_batches_answer_as_single_calls_do(reader, trained_home, dataset, places, ids):
    alone = Recommender.of(Home(trained_home).current())
    users = [*dataset.user_ids[:300], "nobody"]
    lists = dict(alone.recommend_all(5, users))
    assert list(lists) == users
    for user in users[::20]:
        assert ids(lists[user]) == ids(reader.recommend(user_id=user, limit=5))

    pairs = [(users[i % 7], places[i]) for i in range(30)] + [("nobody", places[0]), (users[0], "nowhere")]
    scored = alone.score_pairs(*zip(*pairs, strict=True))
    singly = [reader.scores(user_id=user, restaurant_ids=[place]).items[0] for user, place in pairs]
    assert scored.score == pytest.approx(
        np.array([item.score for item in singly], float), abs=1e-4, nan_ok=True
    )
    assert scored.like.tolist() == [bool(item.like) for item in singly]
    with pytest.raises(Conflict):
        alone.erase_user(users[0])


def test_a_list_needs_no_heavy_library(home, regular):
    script = (
        "import sys; from megusta_recommender.api.recommender import Recommender;"
        "Recommender.open(sys.argv[1]).recommend(user_id=sys.argv[2], explain=True); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, home, regular], text=True).split()
    assert not {"pandas", "sklearn", "tensorflow", "faiss", "openvino", "PIL", "alembic"} & set(loaded)
