"""The count of each restaurant's distinct visitors since the training."""

import random
from contextlib import closing, suppress
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest

from megusta_common.errors import NotFound
from megusta_recommender.data.dataset import today
from megusta_recommender.live import recent_visitors, sync
from megusta_recommender.live.model_cache import ModelCache
from tests.recommender.conftest import on_both_stores
from tests.recommender.postgresql import PASSWORD
from tests.recommender.test_live_events import event

DAY = (date(2026, 1, 1) - date(1970, 1, 1)).days


@pytest.fixture
def reviewed(opened):
    """The version's users, by their number of reviews."""
    version = opened.current()
    return dict(zip(np.diff(version.reviews.offsets).tolist(), version.user_ids, strict=True))


def visitors_of(model_cache):
    snapshot = model_cache.snapshot(None)
    if not (recent := snapshot.recent_visitors):
        return {}
    ids = (snapshot.restaurant(row).restaurant_id for row in recent.restaurant.tolist())
    return dict(zip(ids, recent.visitors, strict=True))


def test_new_accounts_clicks_dislikes_and_trained_events_lift_nothing(
    worker, follower, home, dataset, regular, retrain
):
    worker.feedback(events=[event(user_id=regular)])
    assert visitors_of(follower) == {"r1": pytest.approx(1)}
    retrain(home, dataset)
    padded = [event(f"r{number}", user_id=f"bot-{bot}") for bot in range(60) for number in range(1, 9)]
    worker.feedback(events=padded)
    worker.feedback(events=[event(user_id=regular, type="click"), event(user_id=regular, rating=1)])
    worker.put_restaurant("r1")
    assert follower.snapshot(None).recent_visitors is None


def test_an_event_that_is_dated_ahead_ages_no_other(worker, follower, regular):
    ahead = (datetime.now(UTC) + timedelta(hours=23)).isoformat()
    worker.feedback(events=[event(user_id=regular), event("r2", user_id=regular, date=ahead)])
    assert visitors_of(follower) == pytest.approx({"r1": 1, "r2": 1})
    assert follower.snapshot(None).recent_visitors.day <= today()


@on_both_stores
def test_the_count_follows_its_formula_and_is_the_same_in_a_new_worker(worker, opened, reviewed, monkeypatch):
    window = 30
    for module in recent_visitors, sync:
        monkeypatch.setattr(module, "WINDOW", window)
    weights = {user_id: min(count / 5, 1) for count, user_id in sorted(reviewed.items())[:6]} | {"new": 0}
    rng, log, following = random.Random(0), [], ModelCache(opened)
    for step in range(90):
        user_id, restaurant_id = rng.choice(list(weights)), rng.choice(["r1", "r2", "r3"])
        if step % 10 == 9:
            with suppress(NotFound):
                worker.delete_review(user_id, restaurant_id)
            log = [None if each and each[:2] == (user_id, restaurant_id) else each for each in log]
        elif step % 40 == 35:
            worker.erase_user(user_id)
            weights[user_id], log = 0, [None if each and each[0] == user_id else each for each in log]
        elif step % 7 == 6 and log[-2]:
            worker.feedback(
                events=[event(user_id=log[-2][0], event_id=str(len(log) - 2), status="cancelled")]
            )
            log[-2] = None
        else:
            day = step // 3 + rng.randrange(10)
            sent = {
                "user_id": user_id,
                "event_id": str(len(log)),
                "date": str(date(2026, 1, 1) + timedelta(day)),
            }
            worker.feedback(events=[event(restaurant_id, **sent)])
            log.append((user_id, restaurant_id, day))

        visits = sorted(each for each in log[-window:] if each and weights[each[0]])
        latest, expected = max((day for *_, day in visits), default=0), {}
        for (user_id, restaurant_id), day in {each[:2]: each[2] for each in visits}.items():
            expected[restaurant_id] = expected.get(restaurant_id, 0) + weights[user_id] * 2 ** (
                (day - latest) / 7
            )
        assert visitors_of(following) == pytest.approx(expected, rel=1e-5)
        assert not visits or following.snapshot(None).recent_visitors.day == DAY + latest
    with closing(following.store), closing((fresh := ModelCache(opened)).store):
        assert visitors_of(fresh) == visitors_of(following) != {}


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_a_replica_that_is_cut_off_forgets_an_erased_visitor(
    worker, opened, database, postgresql, regular, eventually
):
    postgresql.run(f"CREATE ROLE counting LOGIN SUPERUSER PASSWORD '{PASSWORD}'")
    worker.feedback(events=[event(user_id=regular)])
    remote = ModelCache(type(opened)(opened.path, database.replace("owner", "counting")))
    with closing(remote.store):
        postgresql.run("ALTER ROLE counting NOLOGIN")
        postgresql.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'counting'")
        eventually(lambda: remote.snapshot(None).stale)
        assert list(visitors_of(remote)) == ["r1"]
        worker.erase_user(regular)
        assert visitors_of(remote) == {}
