"""A model of the sample city's orders finds the habits that were planted there, and the report says so."""

import json
import shutil
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

import megusta
from megusta_recommender.data.reader import read_data
from megusta_recommender.schemas.requests import RecommendationsRequest
from megusta_training.evaluation import gate
from tests.recommender.conftest import database, retrain  # noqa: F401 (fixtures)

pytestmark = pytest.mark.slow

TUESDAY_LUNCH, SATURDAY_DINNER = "2024-12-03T14:00+01:00", "2024-12-07T21:00+01:00"


@pytest.fixture(scope="module")
def folder(city_with_orders, tmp_path_factory):
    """train/ is the city without its photos, up to November. December's orders are in test.csv."""
    folder = tmp_path_factory.mktemp("orders")
    shutil.copytree(city_with_orders, folder / "train", ignore=shutil.ignore_patterns("photos"))
    for name in "reviews", "events", "orders":
        table = pd.read_csv(folder / "train" / f"{name}.csv")
        table[table.date < "2024-12"].to_csv(folder / "train" / f"{name}.csv", index=False)
    table[table.date >= "2024-12"].assign(type="order").to_csv(folder / "test.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def report(folder, quick):
    return megusta.train(folder / "train", folder / "home", **quick | {"folds": 4}).report


@pytest.fixture(scope="module")
def planted(folder):
    return json.loads((folder / "train" / "habits.json").read_text())


@pytest.fixture
def recommender(folder, report, tmp_path):
    with closing(megusta.load(shutil.copytree(folder / "home", tmp_path / "home"))) as recommender:
        yield recommender


def first(recommender, user_id, at, **request):
    items = recommender.recommend(user_id=user_id, at=at, **request).items
    return items[0].restaurant_id if items else None


def test_the_same_person_gets_their_lunch_place_at_lunch_and_another_at_the_weekend(recommender, planted):
    for at, habit in (TUESDAY_LUNCH, "weekday_lunch"), (SATURDAY_DINNER, "weekend_dinner"):
        for scope in "only_visited", "include_visited":
            found = [
                first(recommender, user, at, **{scope: True}) == own[habit]
                for user, own in planted["users"].items()
            ]
            assert np.mean(found) > 0.7


@pytest.mark.parametrize("other", ["2024-12-03T13:00Z", "2024-12-03T14:00"])
def test_a_time_in_utc_or_without_an_offset_is_read_on_the_users_own_clock(recommender, planted, other):
    for user in list(planted["users"])[:10]:
        local, utc = (
            recommender.recommend(user_id=user, at=at, include_visited=True) for at in (TUESDAY_LUNCH, other)
        )
        assert local.items == utc.items


def test_a_live_order_calls_up_what_usually_follows_it_but_not_at_an_earlier_time(recommender, planted):
    found = []
    for user, (leader, follower) in zip(planted["users"], planted["follows"].items(), strict=False):
        asked = {"user_id": user, "restaurant_ids": [follower]}
        before = recommender.scores(**asked, at=SATURDAY_DINNER).items[0].relevance
        recommender.feedback(
            events=[
                {"user_id": user, "restaurant_id": leader, "type": "order", "date": "2024-12-05T21:00+01:00"}
            ]
        )
        earlier, after = (
            recommender.scores(**asked, at=at).items[0].relevance for at in (TUESDAY_LUNCH, SATURDAY_DINNER)
        )
        found.append((after / (before + 1e-9), after / (earlier + 1e-9)))
    assert (np.median(found, axis=0) > 3).all()


def test_the_worth_of_a_save_is_learned(recommender, planted):
    users, gains = list(planted["users"])[:20], []
    for user in users:
        item = recommender.recommend(user_id=user, at=SATURDAY_DINNER, limit=30).items[-1]
        recommender.feedback(
            events=[
                {"user_id": user, "restaurant_id": item.restaurant_id, "type": "save", "date": "2024-12-06"}
            ]
        )
        gains.append(first(recommender, user, SATURDAY_DINNER) == item.restaurant_id)
    assert np.mean(gains) > 0.7


def test_a_batch_of_different_times_and_scopes_answers_as_each_request_alone(recommender, planted):
    position = {"latitude": (item := recommender.recommend().items[0]).latitude, "longitude": item.longitude}
    kinds = [
        {"at": TUESDAY_LUNCH, "only_visited": True},
        {"at": SATURDAY_DINNER, "position": position},
        {"at": "2024-06-01"},
    ]
    requests = [
        RecommendationsRequest.of(None, {"user_id": user, **kind})
        for user in [*list(planted["users"])[:3], "nobody"]
        for kind in kinds
    ]
    for some in requests, requests[1::3], [*requests[1::3], *requests[2::3]]:
        for request, reply in zip(some, recommender.recommend_batch(some), strict=True):
            alone = recommender.recommend(request).items
            assert [each.relevance for each in reply.items] == pytest.approx(
                [each.relevance for each in alone], rel=1e-4
            )


def test_reasons_give_the_true_count_of_orders(recommender, planted):
    texts = []
    for user in list(planted["users"])[:30]:
        events = pd.DataFrame([(each.restaurant_id, each.type) for each in recommender.user(user).events])
        for item in recommender.recommend(
            user_id=user, at=TUESDAY_LUNCH, only_visited=True, explain=True, limit=2
        ).items:
            orders = ((events[0] == item.restaurant_id) & (events[1] == "order")).sum()
            texts += (own := [reason.text for reason in item.reasons])
            said = {1: "once", 2: "twice"}.get(orders, f"{orders} times")
            assert all(text.endswith(said) for text in own if text.startswith("You ordered from here"))
    assert sum(text.startswith("You ordered from here") for text in texts) > 20
    assert "You went mostly at this time of day" in texts


def outcomes(report):
    return {(each.figure, each.rival): each.outcome for each in report.comparisons}


def test_the_report_shows_returns_and_first_visits_each_beside_its_baseline(report, folder):
    assert (
        outcomes(report)["return_ndcg10", "own visits"]
        == outcomes(report)["first_visit_ndcg10", "popular"]
        == "better"
    )
    first_visits = {row.name: row.first_visit_ndcg10 for row in report.next_visit}
    assert min(first_visits["ALS"], first_visits["sparse EASE"]) > first_visits["popular"]
    assert report.protocol.replayed_returns > report.protocol.replayed_first_visits > 50
    assert "<h2>The next visit</h2>" in (folder / "home" / "versions" / "v1" / "report.html").read_text()


@pytest.mark.parametrize("figure", ["return_ndcg10", "first_visit_ndcg10"])
def test_the_gate_watches_both(report, figure):
    assert not gate.regressions(report.comparisons, report.ranked_by)
    lost = [replace_outcome(each) if each.figure == figure else each for each in report.comparisons]
    (refusal,) = gate.regressions(lost, report.ranked_by)
    assert refusal.startswith("On returns" if figure == "return_ndcg10" else "On first visits")


def replace_outcome(comparison):
    return replace(comparison, ours=comparison.theirs / 2, outcome="worse")


def test_a_test_file_is_replayed_as_the_service_would_answer_it(recommender, report, folder):
    figures = megusta.evaluate(folder / "train", folder / "home", test=folder / "test.csv").figures
    hits = []
    for order in pd.read_csv(folder / "test.csv").query("status == 'delivered'").itertuples():
        hits.append(
            first(recommender, order.user_id, order.date, include_visited=True) == order.restaurant_id
        )
        recommender.feedback(
            events=[
                {
                    "user_id": order.user_id,
                    "restaurant_id": order.restaurant_id,
                    "type": "order",
                    "date": order.date,
                }
            ]
        )
    assert figures["next_hit1"] == pytest.approx(np.mean(hits), abs=0.02)
    assert np.mean(hits) > 0.5


def test_a_file_of_returns_leaves_out_what_was_trained_on_and_a_version_that_has_seen_it(
    recommender,
    folder,
    tmp_path,
    retrain,  # noqa: F811
):
    old, new = (
        pd.read_csv(folder / name).query("status == 'delivered'").assign(type="order")
        for name in ("train/orders.csv", "test.csv")
    )
    returns = new.merge(old[["user_id", "restaurant_id"]].drop_duplicates())
    recommender.feedback(events=returns[["user_id", "restaurant_id", "type", "date"]].to_dict("records"))
    staged = retrain(tmp_path / "home", read_data(folder / "train")[0], promote=False)
    notes = megusta.evaluate(folder / "train", tmp_path / "home", test=pd.concat([old[:7], returns])).notes
    assert "Left out of the test file: 7 events trained on." in notes
    assert f"{staged} is not compared: it was trained on {len(returns):,} of these reviews." in notes
