"""A page that is cut from a kept ranking is the one that a worker with none kept would give."""

import random

import msgspec
import pytest

from megusta_recommender.api import kept_rankings
from megusta_recommender.live import snapshot
from megusta_recommender.live.recent_values import RecentValues
from tests.stored.test_stored_homes import assert_holds

FILTERS = [
    {},
    {"price": [1, 2]},
    {"include_visited": True},
    {"exclude": ["r1", "r2", "r3"]},
    {"among": [f"r{number}" for number in range(40)]},
    {"at": "2026-05-01T20:30+02:00"},
    {"diversity": 0.5},
]


@pytest.fixture
def rankings(monkeypatch):
    """The number of people in each call that ranked anew."""
    counts, rank_pages = [], kept_rankings.rank_pages
    monkeypatch.setattr(
        kept_rankings, "rank_pages", lambda *given: counts.append(len(given[1])) or rank_pages(*given)
    )
    return counts


def test_further_pages_and_repeats_rank_nothing_again_until_something_changes(worker, regular, rankings):
    def read_pages(count):
        cursor, before = None, len(rankings)
        for _ in range(count):
            cursor = worker.recommend(user_id=regular, cursor=cursor).next
        return len(rankings) - before

    assert [read_pages(5), read_pages(5), read_pages(9)] == [1, 0, 1]
    worker.feedback(events=[{"user_id": "someone else", "restaurant_id": "r1"}])
    assert read_pages(5) == 0
    worker.feedback(events=[{"user_id": regular, "restaurant_id": "r1", "type": "click"}])
    assert read_pages(5) == 1
    worker.patch_restaurant("r2", closed=True)
    assert read_pages(5) == 1


@pytest.mark.parametrize("seed", range(2))
def test_answers_are_those_of_a_worker_that_keeps_nothing(
    worker, other_worker, dataset, regular, rankings, monkeypatch, seed
):
    rng, users = random.Random(seed), [regular, "u1", "newcomer", None]
    here = dataset.restaurants[0]
    filters = [*FILTERS, {"position": {"latitude": here.latitude, "longitude": here.longitude}}]

    def anywhere():
        return rng.choice(dataset.restaurants[:30]).restaurant_id

    def event():
        details = rng.choice(
            [{"rating": 1}, {"rating": 5}, *({"type": x} for x in ("order", "save", "dismiss"))]
        )
        worker.feedback(events=[{"user_id": rng.choice(users[:3]), "restaurant_id": anywhere(), **details}])

    def crowd():
        rising = anywhere()
        worker.feedback(
            events=[{"user_id": x, "restaurant_id": rising} for x in rng.sample(dataset.user_ids, 40)]
        )

    changes = [
        *[event] * 4,
        crowd,
        lambda: worker.put_preferences(rng.choice(users[:3]), categories=rng.choice(["Pizza", "Sushi"])),
        lambda: worker.put_preferences(rng.choice(users[:3]), exclude_categories=here.categories),
        lambda: worker.put_restaurant(f"new-{rng.random()}", categories=here.categories),
        lambda: worker.put_rule(
            "deal", action="boost", restaurant_ids=[anywhere()], factor=50, until="2026-06-01"
        ),
        lambda: worker.delete_review(regular, worker.user(regular).reviews[0].restaurant_id),
    ]
    asked = 0
    for change in rng.sample(changes * 2, 2 * len(changes)):
        for user_id in users:
            for fields in {}, rng.choice(filters):
                request = {"user_id": user_id, "preview": True, **fields}
                for _ in range(2):
                    reply = worker.recommend(**request, limit=(limit := rng.choice([3, 10, 30])))
                    with monkeypatch.context() as patched:
                        patched.setattr(
                            snapshot.Snapshot, "kept_rankings", property(lambda _: RecentValues(0))
                        )
                        anew = other_worker.recommend(**request, limit=limit)
                    assert_holds(*(msgspec.to_builtins(each.items) for each in (reply, anew)))
                    request["cursor"], asked = reply.next, asked + 1
        change()
    assert asked < len(rankings) < 1.7 * asked  # the other worker ranked for each, and this one for some


def test_what_is_kept_is_bounded():
    kept = RecentValues(100)
    for number in range(1, 1000):
        kept.put(number, number, size=10)
    found = [number for number in range(1, 1000) if kept.get(number)]
    assert 10 <= len(found) <= 22 and found == list(range(1000 - len(found), 1000))
