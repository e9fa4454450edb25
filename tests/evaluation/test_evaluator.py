"""Formulas, baselines and the page, on test sets that need no learning."""

from dataclasses import replace

import msgspec
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from megusta_recommender.data.options import DEFAULTS
from megusta_recommender.data.reader import read_data
from megusta_training.dataset.training_set import TrainingSet
from megusta_training.evaluation import baselines, data_summary, external, gate, metrics
from megusta_training.evaluation.bootstrap import mean
from megusta_training.evaluation.evaluator import Evaluator
from megusta_training.evaluation.holdout import Predictions
from megusta_training.evaluation.page import page
from megusta_training.evaluation.reporting import Context, build_report, subject_of
from megusta_training.settings import Settings

COLUMNS = ["user_id", "restaurant_id", "rating"]


def make_test_set(train, test, ids, **facts):
    restaurants = pd.DataFrame({"restaurant_id": list(ids), **facts})
    options = msgspec.structs.replace(DEFAULTS, scale=(1, 5))
    dataset, _ = read_data(pd.DataFrame(train, columns=COLUMNS), options, restaurants)
    catalogue = TrainingSet.of(dataset, np.zeros((0, 0)), Settings()).catalogue
    return external.read_test_set(pd.DataFrame(test, columns=COLUMNS), dataset, catalogue, options, 0)[0]


def context_of(test_set):
    return Context(subject_of("town"), data_summary.statistics(test_set.train, 0), left_out={})


def report_on(test_set, model):
    rivals = [*(each.predict(test_set) for each in baselines.CHEAP), baselines.usual_ratings(test_set)]
    model = replace(model, name="v1", role="model")
    return build_report("v1", Evaluator(test_set, model, rivals), context_of(test_set))


@pytest.fixture(scope="module")
def town_test_set(town):
    train, test = (pd.read_csv(town / name)[COLUMNS] for name in ("train/reviews.csv", "test.csv"))
    return make_test_set(train, test, pd.read_csv(town / "train" / "restaurants.csv").restaurant_id)


def test_ranking_by_hand():
    test_set = make_test_set([("ana", "a", 5)], [("ana", "c", 5), ("ana", "d", 4), ("ana", "b", 1)], "abcd")
    ndcg, recall = metrics.ranking(test_set, test_set.users, np.array([[1, 2, -1]]), test_set.listable)
    assert ndcg.value == pytest.approx((1 / np.log2(3)) / (1 + 1 / np.log2(3)))
    assert recall.value == 0.5


def test_like_auc_with_ties_and_resampled_users(town_test_set):
    test_set, rng = town_test_set, np.random.default_rng(0)
    score = (rng.integers(4, size=len(test_set.reviews)) + test_set.relevant).astype(np.float32)
    counts = rng.integers(3, size=len(test_set.users))
    weights = counts[np.searchsorted(test_set.users, test_set.reviews.user)]
    auc = metrics.like_auc(test_set, score, test_set.listable)
    assert auc.compute(counts) == pytest.approx(
        roc_auc_score(test_set.relevant, score, sample_weight=weights)
    )


def test_one_random_order_of_new_restaurants_is_rarely_beyond_noise(town_test_set):
    """Resampling users instead of restaurants would call most of these better or worse than chance."""
    test_set, rng = town_test_set, np.random.default_rng(0)
    orders = (
        np.tile(rng.permutation(test_set.new_restaurants), (len(test_set.new_restaurant_users), 1))
        for _ in range(30)
    )
    intervals = [metrics.rank_auc(test_set, order).interval() for order in orders]
    assert sum(low < 0.5 < high for low, high in intervals) >= 24


def test_one_dislike_or_one_liked_new_restaurant_is_too_little_for_an_interval():
    users, ids = [f"u{n}" for n in range(50)], [f"p{n}" for n in range(50)]
    test = [(user, "p1", 1 if user == "u0" else 5) for user in users]
    test_set = make_test_set([(user, "p0", 5) for user in users], test, ids)
    assert metrics.like_auc(test_set, np.arange(50.0), test_set.listable).interval() is None
    assert metrics.rank_auc(test_set, np.tile(test_set.new_restaurants, (49, 1))).interval() is None


def test_the_bootstrap_is_paired():
    values = np.random.default_rng(0).normal(size=400)
    low, high = mean(values).interval()
    assert high - low == pytest.approx(2 * 1.96 / 20, rel=0.15)
    assert mean(values + 0.01).interval(minus=mean(values)) == pytest.approx((0.01, 0.01))
    assert mean(values[:19]).interval() is None


@pytest.mark.parametrize("baseline", baselines.EVERY, ids=lambda baseline: baseline.name)
def test_a_baseline_lists_twenty_unvisited_restaurants_that_are_not_hidden(baseline, town_test_set):
    test_set = town_test_set.validation_set(hidden_share=0.1)
    lists = baseline.predict(test_set).lists
    assert test_set.hidden.any() and np.array_equal(test_set.filter_lists(lists), lists)
    assert all(len(set(each) - {-1}) == 20 for each in lists)


def test_popular_is_of_the_users_own_city():
    train = [(f"{city}{n % 50}", f"{city}{n}", 5) for city in "xy" for n in range(100)]
    train += [(f"fan{n}", f"x{n % 30}", 5) for n in range(300)]
    ids = sorted({id_ for _, id_, _ in train})
    test_set = make_test_set(train, [("y1", "y2", 5)], ids, city=[id_[0] for id_ in ids])
    assert {ids[row][0] for row in baselines.POPULAR.predict(test_set).lists[0]} == {"y"}


def test_the_gate_objects_to_lists_worse_than_popularity_alone(town_test_set):
    def losses(baseline):
        report = report_on(town_test_set, baseline.predict(town_test_set))
        return gate.regressions(report.comparisons, report.ranked_by)

    (loss,) = losses(baselines.RANDOM)
    assert loss.startswith("Its lists are worse than the popular baseline")
    assert losses(baselines.POPULAR) == losses(baselines.EASE) == []


@pytest.mark.parametrize(
    "order", [{"Position": [10, 9, 1, 2]}, {"score": [0.1, 0.2, 0.9, 0.8]}], ids=["rank", "score"]
)
def test_todays_lists_are_ordered_and_lose_visited_and_unknown_restaurants(order):
    test_set = make_test_set([("ana", "a", 5)], [("ana", "c", 5)], "abc")
    lists = pd.DataFrame({"customer": "ana", "restaurant_id": ["b", "c", "a", "nowhere"], **order})
    assert external.read_predictions(lists, test_set, DEFAULTS).lists[0, :3].tolist() == [2, 1, -1]


def test_users_text_stays_text():
    markup = "<script>alert(1)</script> $\\x$"
    test_set = make_test_set(
        [("ana", "a", 5)], [("ana", "b", 5)], "ab", name=markup, city=markup, categories=markup
    )
    model = baselines.POPULAR.predict(test_set)
    report = report_on(test_set, model)
    report.samples = data_summary.samples(test_set, model.lists, test_set.train)
    html = page(report)
    assert "<script" not in html and html.count("&lt;script&gt;") >= 3


@settings(max_examples=40)
@given(
    st.dictionaries(
        st.tuples(st.sampled_from(["ana", "bo", "cy"]), st.sampled_from("abcd")),
        st.sampled_from([None, 1, 5]),
        min_size=2,
    ),
    st.booleans(),
)
def test_the_smallest_test_sets_are_reported_as_too_small(ratings, empty):
    reviews = [(*pair, rating) for pair, rating in ratings.items()]
    test_set = make_test_set(reviews[::2], reviews[1::2], "abcd")
    test_set = test_set.sample(0) if empty else test_set
    likes, new_lists = (
        baselines.usual_ratings(test_set),
        np.tile(test_set.new_restaurants, (len(test_set.new_restaurant_users), 1)),
    )
    lists = baselines.EASE.predict(test_set).lists
    report = report_on(
        test_set, Predictions("", "model", "", lists, new_lists, likes.score, likes.predicted_like)
    )
    assert "too few" in report.headline and gate.regressions(report.comparisons, report.ranked_by) == []
    assert all(np.isfinite(value) for value in report.figures.values())
    assert report.recommendation.decision == "cannot tell"


@pytest.mark.parametrize(
    ("strangers", "outcome", "told"),
    [(0, "not measured", "has a history"), (3, "too few", "only 3 new users"), (25, "level", "on 25 users")],
)
def test_new_users_get_a_figure_or_the_reason_for_none(strangers, outcome, told):
    train = [(f"u{n}", id_, 5) for n in range(25) for id_ in "ab"] + [("ana", "c", 5)]
    test = [(f"u{n}", "c", 5) for n in range(25)] + [(f"new{n}", "a", 5) for n in range(strangers)]
    test_set = make_test_set(train, test, "abc")
    report = report_on(test_set, baselines.POPULAR.predict(test_set))
    (finding,) = (each for each in report.findings if "new users" in each.question)
    assert finding.outcome == outcome and told in finding.text and told in report.summary()
    assert (
        ("<h2>New users</h2>" in page(report)) == ("ndcg10_new_users" in report.figures) == (strangers == 25)
    )


def test_two_new_places_are_too_few_however_many_users_liked_them():
    users = [f"u{n}" for n in range(60)]
    test = [(user, "bc"[n % 2], 5) for n, user in enumerate(users)] + [("u0", "d", 5)]
    test_set = make_test_set([(user, "a", 5) for user in users] + [("ana", "d", 5)], test, "abcd")
    model = replace(baselines.POPULAR.predict(test_set), new_lists=np.tile(test_set.new_restaurants, (60, 1)))
    report = report_on(test_set, model)
    (new,) = (each for each in report.slices if each.name == "new places")
    assert (new.users, new.too_few, new.best_baseline.outcome) == (60, ["ndcg10"], "too few")
    assert "only 2 of them got a held-out like" in report.summary()
    assert "<h2>New places</h2>" not in page(report)


def test_ndcl_by_hand():
    test = [("ana", "b", 1), ("ana", "c", 3), ("ana", "d", 2), ("bo", "b", 5)]
    test_set = make_test_set([("ana", "a", 5), ("bo", "a", 5)], test, "abcd")
    ndcl = metrics.ndcl(test_set, np.array([[2, 1, -1], [1, 2, 3]]), test_set.listable)
    assert (ndcl.value, ndcl.units) == (pytest.approx((1 / np.log2(3)) / (1 + 1 / np.log2(3))), 1)


def test_the_gate_objects_to_more_dislikes_unless_as_many_more_likes_come_with_them():
    users = [f"u{n}" for n in range(40)]
    test = [(user, id_, rating) for user in users for id_, rating in (("b", 5), ("c", 1))]
    test_set = make_test_set([(user, "a", 5) for user in users], test, "abcdef")

    def losses(ours, theirs):
        model, rival = (
            Predictions(name, role, "", np.tile(["abcdef".index(id_) for id_ in listed], (40, 1)))
            for name, role, listed in (("v2", "model", ours), ("v1", "version", theirs))
        )
        report = build_report("v2", Evaluator(test_set, model, [rival]), context_of(test_set))
        assert "ndcl10" in report.figures and "NDCL@10" in page(report)
        return gate.regressions(report.comparisons, report.ranked_by)

    (loss,) = losses("bcde", "bdec")
    assert loss.startswith("At keeping disliked restaurants out of lists, it is worse than v1: NDCL@10 0.631")
    assert losses("bdec", "bcde") == losses("bdce", "debc") == []


def test_a_closed_restaurant_counts_in_nobodys_lists():
    train = [(f"u{n}", id_, 5) for n in range(3) for id_ in "ab"] + [("ana", "c", 5)]
    test_set = make_test_set(
        train, [("ana", "a", 5), ("ana", "b", 5)], "abcd", closed=[True, False, False, False]
    )
    report = report_on(test_set, baselines.POPULAR.predict(test_set))
    assert report.figures["ndcg10"] == 1
