"""The log of lists, attribution, A/B tests and the figures for monitoring."""

import gc
import json
import os
import shutil
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import pytest
from sqlalchemy import select
from typer.testing import CliRunner

from benchmarks import ab_tests
from megusta.commands.ab_tests import app
from megusta_common.errors import Conflict, NotFound
from megusta_recommender.api import ab_statistics
from megusta_recommender.api.recommender import Recommender
from megusta_recommender.data.dataset import today
from megusta_recommender.live import request_log
from megusta_recommender.registry.backup import back_up
from megusta_recommender.registry.home import Home
from megusta_recommender.registry.restore import restore
from megusta_recommender.schemas.requests import RecommendationsRequest
from megusta_recommender.store import attribution
from megusta_recommender.store.schema import metadata
from tests.recommender.conftest import files_with, on_both_stores
from tests.recommender.test_versions import damage


def event(user_id, item, kind="order", **fields):
    return {"user_id": user_id, "restaurant_id": item.restaurant_id, "type": kind, **fields}


def led_to(worker, reply):
    (logged,) = worker.logged_lists(request_id=reply.request_id).items
    return [(each.type, each.position) for each in logged.events]


def tables_with(home, user_id):
    with closing(home.open_store()) as store, store.reading() as connection:
        key = store.user_key(user_id)
        tables = (table for table in metadata.sorted_tables if "user_key" in table.c)
        return {x.name for x in tables if connection.execute(select(x).filter_by(user_key=key)).first()}


@on_both_stores
def test_lists_are_logged_and_events_are_attributed(worker, other_worker, ids):
    early = worker.recommend(user_id="ana", limit=3)
    worker.feedback(events=[event("ben", early.items[0])])  # before any list of his
    first = worker.recommend(user_id="ana", limit=3)
    second = worker.recommend(user_id="ana", limit=3, cursor=first.next)
    bens, preview = worker.recommend(user_id="ben", include_visited=True), worker.recommend(preview=True)
    similar = worker.similar("r1")
    long_ago, later = (datetime.now(UTC) + timedelta(hours=hours) for hours in (-2, 5))
    worker.patch_settings(attribution_hours=4)
    other_worker.feedback(
        events=[
            event("ana", early.items[0], "click", request_id=early.request_id),
            event("ana", first.items[1], "click"),  # the latest list to hold it
            event("ana", second.items[2], request_id="not\0known", event_id="kept"),
            event("ana", second.items[1], event_id="refunded"),
            event("ana", first.items[2], "visit", date=long_ago),
            event("ana", first.items[2], "booking", date=later),
            event("eve", first.items[0], request_id=first.request_id),  # another's list
            event("eve", similar.items[3], "save", request_id=similar.request_id),  # nobody's
        ]
    )
    other_worker.logged_lists()  # perhaps before the lists are written, and so they are looked at again
    worker.feedback(events=[event("ana", second.items[1], event_id="refunded", status="refunded")])
    logged = worker.logged_lists().items
    assert [each.request_id for each in logged] == [
        x.request_id for x in (similar, bens, second, first, early)
    ]
    assert (logged[2].restaurant_ids, logged[2].first_position, logged[2].version) == (ids(second), 4, "v1")
    assert preview.request_id and logged[0].kind == "similar"
    assert [led_to(other_worker, each) for each in (early, first, second, bens, similar)] == [
        [("click", 1)],
        [("click", 2)],
        [("order", 6)],
        [],
        [("save", 4)],
    ]
    assert worker.logged_lists(user_id="ana", before=second.request_id, limit=1).items == logged[3:4]


def test_a_user_with_only_logged_lists_is_not_said_to_have_nothing_held(worker):
    worker.recommend(user_id="ana")
    assert worker.logged_lists(user_id="ana").items
    with pytest.raises(NotFound, match="no events, photos or preferences"):
        worker.user("ana")


def test_the_thread_writes_and_attributes_by_itself(worker, opened, eventually, monkeypatch):
    monkeypatch.setattr(request_log, "WRITE_SECONDS", 0.02)
    monkeypatch.setattr(request_log, "UPKEEP_SECONDS", 0.02)
    monkeypatch.setattr(attribution, "SETTLING", 0)
    monkeypatch.setattr(attribution, "EVENTS_AT_ONCE", 2)
    reply = worker.recommend(user_id="ana")
    for item in reply.items[:5]:
        worker.feedback(events=[event("ana", item)])
    eventually(lambda: {"lists", "attributions"} <= tables_with(opened, "ana"))
    assert led_to(worker, reply) == [("order", position) for position in range(1, 6)]


@pytest.mark.parametrize("removed", [None, "live.lock", "."])
def test_without_close_the_log_is_written_at_exit_and_a_removed_home_is_left_in_silence(
    home, removed, caplog, monkeypatch
):
    monkeypatch.setattr(request_log, "WRITE_SECONDS", 1000)
    monkeypatch.setattr(request_log, "_UNWRITTEN", set())
    monkeypatch.setattr(request_log.log, "propagate", True)
    Recommender.open(home).recommend(user_id="ana")
    gc.collect()
    if removed:
        (shutil.rmtree if removed == "." else os.remove)(home / removed)
    request_log._close_all()
    assert not caplog.text
    assert not (home / removed).exists() if removed else tables_with(Home(home), "ana") == {"lists"}


@on_both_stores
def test_the_log_keeps_to_its_size_and_its_days(worker, monkeypatch):
    worker.patch_settings(log_megabytes=1)
    for number in range(24):
        worker.put_restaurant(f"{number:<999}.")
    among, request_ids = [f"{number:<999}." for number in range(24)], []
    for number in range(60):
        request_ids.append(worker.recommend(among=among, limit=24).request_id)
        if number % 2:
            kept = worker.logged_lists().items
    assert 0.9e6 < len(kept) * 24_000 < 1.05e6
    assert [each.request_id for each in kept] == request_ids[::-1][: len(kept)]
    monkeypatch.setattr(request_log, "today", lambda: today() + 29)
    assert worker.logged_lists().items == kept
    monkeypatch.setattr(request_log, "today", lambda: today() + 31)
    assert not worker.logged_lists().items


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_an_outage_drops_lines_and_fails_no_list(worker, postgresql, eventually):
    worker.put_preferences("ana", exclude_categories=["Pizza"])
    before = worker.recommend(user_id="ana", limit=50, preview=True)
    with postgresql.stopped():
        assert worker.recommend(user_id="ana", limit=50).items == before.items
        eventually(lambda: worker.dropped_log_lines() == 1)
    eventually(lambda: not worker.recommend(user_id="ana").stale)
    assert worker.logged_lists(user_id="ana").items


@on_both_stores
def test_all_of_it_is_backed_up_and_erased(worker, other_worker, opened, home, tmp_path, ids):
    worker.put_rule("ad", action="pin", restaurant_ids=["r7"], position=1)
    worker.patch_settings(new_share=0.25)
    worker.put_ab_test("same", version="v1")
    for user_id in "ana", "ben":
        worker.put_preferences(user_id, exclude_categories=[f"secret of {user_id}"])
        worker.feedback(events=[event(user_id, worker.recommend(user_id=user_id).items[1])])
    assert sum(arm.converted for arm in worker.ab_test("same").arms) == 2
    assert tables_with(opened, "ana") >= {"preferences", "lists", "attributions", "ab_users"}
    back_up(opened, tmp_path / "backup.tar")

    other_worker.recommend(user_id="ana")  # it is still to be written
    worker.erase_user("ana")
    other_worker.logged_lists()
    opened.remove_erased()
    assert tables_with(opened, "ana") == {"tombstones"} and not files_with(home, "secret of ana")
    assert not other_worker.recommend(user_id="ana", preview=True).personalized

    restore(tmp_path / "backup.tar", restored := Home(tmp_path / "restored"))
    assert tables_with(restored, "ana") == {"tombstones"}
    with closing(Recommender.open(restored.path)) as copy:
        assert copy.ab_test("same") == worker.ab_test("same") and copy.settings().new_share == 0.25
        assert copy.logged_lists(user_id="ben").items == worker.logged_lists(user_id="ben").items != []
        assert copy.preferences("ben") == worker.preferences("ben") and ids(copy.recommend())[0] == "r7"


@on_both_stores
def test_an_ab_test_splits_users_steadily_and_finds_the_better_version(worker, other_worker, republish):
    def expected(user_id):
        return "v2" if int(sha256(f"spring:{user_id}".encode()).hexdigest()[:16], 16) < 0.4 * 2**64 else "v1"

    republish(promote=False)
    assert worker.put_ab_test("spring", version="v2", share=0.4).outcome == "undecided"
    users, events = [f"diner-{number}" for number in range(150)], []
    for number, user_id in enumerate(users):
        reply = worker.recommend(user_id=user_id, limit=2)
        assert reply.version == expected(user_id)
        events.append(event(user_id, reply.items[0], "click"))
        if reply.version == "v2" and number % 4:
            events.append(event(user_id, reply.items[1], value=20, request_id=reply.request_id))
    assert [other_worker.similar("r1", user_id=x).version for x in users[:9]] == list(
        map(expected, users[:9])
    )
    batch = other_worker.recommend_batch([RecommendationsRequest(user_id=x, limit=2) for x in users[:9]])
    assert batch == [worker.recommend(user_id=x, limit=2) for x in users[:9]]
    outsider = next(x for x in map(str, range(99)) if expected(x) == "v2")
    for unjoined in {"preview": True}, {"version": "v1"}:
        assert worker.recommend(user_id=outsider, **unjoined).version == "v1"
    worker.feedback(events=events)

    result, orders = worker.put_ab_test("spring", version="v2", share=0.4), len(events) - len(users)
    sizes, (control, tested) = Counter(map(expected, users)), result.arms
    assert [(arm.version, arm.users, arm.clicks) for arm in result.arms] == [
        (v, sizes[v], sizes[v]) for v in ("v1", "v2")
    ]
    assert (control.converted, tested.converted, tested.orders, tested.value) == (
        0,
        orders,
        orders,
        20 * orders,
    )
    assert tested.value_per_user.low < tested.value_per_user.mean == pytest.approx(20 * orders / sizes["v2"])
    assert (result.outcome, result.warnings) == ("better", [])

    with pytest.raises(Conflict, match="'spring' is running"):
        worker.put_ab_test("summer", version="v2")
    assert other_worker.stop_ab_test("spring").arms == result.arms
    assert worker.recommend(user_id=outsider).version == "v1"
    assert [arm.users for arm in worker.put_ab_test("spring", version="v2").arms] == [0, 0]
    worker.delete_ab_test("spring")
    assert not other_worker.ab_tests().items


def test_a_version_under_test_is_never_pruned_and_the_command_line_runs_a_test(home, republish):
    def run(*arguments):
        return CliRunner().invoke(app, [*arguments, "--home", str(home)], catch_exceptions=False).output

    republish(promote=False), republish(promote=False)
    with pytest.raises(NotFound, match="v9"):
        run("spring", "--version", "v9")
    assert "control (v1)" in run("spring", "--version", "v2", "--share", "0.999")
    assert run("spring", "--user", "ana") == "ana is in the tested arm, and gets v2.\n"
    assert "spring: v2 for 99.9% of users" in run() and "only one of" in run("spring", "--stop", "--delete")
    gc.collect()  # a version that is still loaded would be spared for that
    assert Home(home).prune(keep=1) == []
    assert json.loads(run("spring", "--stop", "--json"))["stopped"]
    gc.collect()
    assert Home(home).prune(keep=1) == ["v2"]


def test_a_tested_version_that_breaks_fails_no_list_and_shows_in_the_split(
    worker, other_worker, home, republish
):
    worker.put_ab_test("spring", version=republish(promote=False))
    damage(home, "v2")
    assert {other_worker.recommend(user_id=f"d{n}", limit=1).version for n in range(200)} == {"v1"}
    assert "split is off" in other_worker.ab_test("spring").warnings[0]


def test_by_simulation_identical_arms_are_seldom_called_different_and_a_rise_is_found():
    same, risen = (ab_tests.simulate(200, 20_000, 0.1, tested) for tested in (0.1, 0.12))
    assert same["better"] + same["worse"] <= 10 and same["value"] <= 10 and not same["split"]
    assert risen["better"] >= 160 and not risen["worse"]
    assert ab_statistics.is_split_off(10_500, 9_500, 0.5) and not ab_statistics.is_split_off(
        10_100, 9_900, 0.5
    )


@on_both_stores
def test_health_counts_what_was_shown_and_what_followed(worker, regular, places, ids):
    assert (worker.health().lists, worker.health().click_rate) == (0, None)
    replies = [worker.recommend(user_id=each) for each in (regular, "u2", "unknown")]
    replies.append(worker.recommend(among=["r1"]))
    first, second, third, *_ = replies[0].items
    worker.feedback(
        events=[
            event(regular, first, "click"),
            event(regular, second, "click"),
            event("u2", replies[1].items[0]),
        ]
    )
    worker.feedback(events=[event(regular, item, "review", rating=n) for item, n in ((first, 5), (third, 2))])
    health = worker.health()
    assert (health.lists, health.click_rate, health.order_rate, health.short_list_share) == (
        4,
        0.25,
        0.25,
        0.25,
    )
    assert health.unknown_user_share == pytest.approx(1 / 3)
    assert health.coverage == len({id_ for reply in replies for id_ in ids(reply)}) / len(places)
    assert (health.calibration_ratings, health.calibration_observed) == (2, 0.5)
    assert health.calibration_predicted == pytest.approx((first.score + third.score) / 2)
