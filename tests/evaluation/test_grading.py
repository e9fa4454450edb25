"""Formulas, baselines and the page, on exams that need no learning."""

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
from megusta_training.evaluation import baselines, describing, gate, metrics, outside
from megusta_training.evaluation.bootstrap import mean
from megusta_training.evaluation.exam import Answers
from megusta_training.evaluation.grading import Grading
from megusta_training.evaluation.page import page
from megusta_training.evaluation.reporting import report_of
from megusta_training.material import Material
from megusta_training.settings import Settings

COLUMNS = ["user_id", "restaurant_id", "rating"]


def exam_of(known, asked, places, **facts):
    restaurants = pd.DataFrame({"restaurant_id": list(places), **facts})
    options = msgspec.structs.replace(DEFAULTS, scale=(1, 5))
    dataset, _ = read_data(pd.DataFrame(known, columns=COLUMNS), options, restaurants)
    catalogue = Material.of(dataset, np.zeros((0, 0)), Settings()).catalogue
    return outside.held_out_exam(pd.DataFrame(asked, columns=COLUMNS), dataset, catalogue, options, 0)[0]


def report_on(exam, model):
    rivals = [*(each.answers(exam) for each in baselines.CHEAP), baselines.usual_ratings(exam)]
    model = replace(model, name="v1", role="model")
    return report_of("v1", Grading(exam, model, rivals), describing.statistics(exam.dataset, 0), [])


@pytest.fixture(scope="module")
def town_exam(town):
    known, asked = (pd.read_csv(town / name)[COLUMNS] for name in ("train/reviews.csv", "test.csv"))
    return exam_of(known, asked, pd.read_csv(town / "train" / "restaurants.csv").restaurant_id)


def test_ranking_by_hand():
    exam = exam_of([("ana", "a", 5)], [("ana", "c", 5), ("ana", "d", 4), ("ana", "b", 1)], "abcd")
    ndcg, recall = metrics.ranking(exam, exam.users, np.array([[1, 2, -1]]), exam.ordinary)
    assert ndcg.value == pytest.approx((1 / np.log2(3)) / (1 + 1 / np.log2(3)))
    assert recall.value == 0.5


def test_like_auc_with_ties_and_resampled_users(town_exam):
    exam, rng = town_exam, np.random.default_rng(0)
    score = (rng.integers(4, size=len(exam.asked)) + exam.wanted).astype(np.float32)
    counts = rng.integers(3, size=len(exam.users))
    weights = counts[np.searchsorted(exam.users, exam.asked.user)]
    auc = metrics.like_auc(exam, score, exam.ordinary)
    assert auc.of(counts) == pytest.approx(roc_auc_score(exam.wanted, score, sample_weight=weights))


def test_one_random_order_of_new_places_is_rarely_beyond_noise(town_exam):
    """Resampling users instead of places would call most of these better or worse than chance."""
    exam, rng = town_exam, np.random.default_rng(0)
    orders = (np.tile(rng.permutation(exam.new), (len(exam.explorers), 1)) for _ in range(30))
    intervals = [metrics.rank_auc(exam, order).interval() for order in orders]
    assert sum(low < 0.5 < high for low, high in intervals) >= 24


def test_one_dislike_or_one_liked_new_place_is_too_little_for_an_interval():
    users, places = [f"u{n}" for n in range(50)], [f"p{n}" for n in range(50)]
    asked = [(user, "p1", 1 if user == "u0" else 5) for user in users]
    exam = exam_of([(user, "p0", 5) for user in users], asked, places)
    assert metrics.like_auc(exam, np.arange(50.0), exam.ordinary).interval() is None
    assert metrics.rank_auc(exam, np.tile(exam.new, (49, 1))).interval() is None


def test_the_bootstrap_is_paired():
    values = np.random.default_rng(0).normal(size=400)
    low, high = mean(values).interval()
    assert high - low == pytest.approx(2 * 1.96 / 20, rel=0.15)
    assert mean(values + 0.01).interval(less=mean(values)) == pytest.approx((0.01, 0.01))
    assert mean(values[:19]).interval() is None


@pytest.mark.parametrize("baseline", baselines.EVERY, ids=lambda baseline: baseline.name)
def test_a_baseline_lists_twenty_unvisited_places_that_are_not_hidden(baseline, town_exam):
    exam = town_exam.practice(hiding=0.1)
    lists = baseline.answers(exam).lists
    assert exam.hidden.any() and np.array_equal(exam.eligible(lists), lists)
    assert all(len(set(each) - {-1}) == 20 for each in lists)


def test_popular_is_of_the_users_own_city():
    known = [(f"{city}{n % 50}", f"{city}{n}", 5) for city in "xy" for n in range(100)]
    known += [(f"fan{n}", f"x{n % 30}", 5) for n in range(300)]
    places = sorted({place for _, place, _ in known})
    exam = exam_of(known, [("y1", "y2", 5)], places, city=[place[0] for place in places])
    assert {places[row][0] for row in baselines.POPULAR.answers(exam).lists[0]} == {"y"}


def test_the_gate_objects_to_lists_worse_than_popularity_alone(town_exam):
    def losses(baseline):
        report = report_on(town_exam, baseline.answers(town_exam))
        return gate.losses(report.comparisons, report.ranked_by)

    (loss,) = losses(baselines.RANDOM)
    assert loss.startswith("Its lists are worse than the popular baseline")
    assert losses(baselines.POPULAR) == losses(baselines.EASE) == []


@pytest.mark.parametrize(
    "order", [{"Position": [10, 9, 1, 2]}, {"score": [0.1, 0.2, 0.9, 0.8]}], ids=["rank", "score"]
)
def test_todays_lists_are_ordered_and_lose_visited_and_unknown_places(order):
    exam = exam_of([("ana", "a", 5)], [("ana", "c", 5)], "abc")
    lists = pd.DataFrame({"customer": "ana", "restaurant_id": ["b", "c", "a", "nowhere"], **order})
    assert outside.their_answers(lists, exam, DEFAULTS).lists[0, :3].tolist() == [2, 1, -1]


def test_users_text_stays_text():
    markup = "<script>alert(1)</script> $\\x$"
    exam = exam_of([("ana", "a", 5)], [("ana", "b", 5)], "ab", name=markup, city=markup, categories=markup)
    model = baselines.POPULAR.answers(exam)
    report = report_on(exam, model)
    report.samples = describing.samples(exam, model.lists, exam.dataset)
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
def test_the_smallest_exams_are_reported_as_too_small(ratings, nothing_asked):
    reviews = [(*pair, rating) for pair, rating in ratings.items()]
    exam = exam_of(reviews[::2], reviews[1::2], "abcd")
    exam = exam.sampled(0) if nothing_asked else exam
    likes, new_lists = baselines.usual_ratings(exam), np.tile(exam.new, (len(exam.explorers), 1))
    lists = baselines.EASE.answers(exam).lists
    report = report_on(exam, Answers("", "model", "", lists, new_lists, likes.score, likes.said_like))
    assert "too few" in report.headline and gate.losses(report.comparisons, report.ranked_by) == []
    assert all(np.isfinite(value) for value in report.figures.values())


def test_ndcl_by_hand():
    asked = [("ana", "b", 1), ("ana", "c", 3), ("ana", "d", 2), ("bo", "b", 5)]
    exam = exam_of([("ana", "a", 5), ("bo", "a", 5)], asked, "abcd")
    ndcl = metrics.ndcl(exam, np.array([[2, 1, -1], [1, 2, 3]]), exam.ordinary)
    assert (ndcl.value, ndcl.units) == (pytest.approx((1 / np.log2(3)) / (1 + 1 / np.log2(3))), 1)


def test_the_gate_objects_to_more_dislikes_unless_as_many_more_likes_come_with_them():
    users = [f"u{n}" for n in range(40)]
    asked = [(user, place, rating) for user in users for place, rating in (("b", 5), ("c", 1))]
    exam = exam_of([(user, "a", 5) for user in users], asked, "abcdef")

    def losses(ours, theirs):
        model, rival = (
            Answers(name, role, "", np.tile(["abcdef".index(place) for place in listed], (40, 1)))
            for name, role, listed in (("v2", "model", ours), ("v1", "version", theirs))
        )
        report = report_of("v2", Grading(exam, model, [rival]), describing.statistics(exam.dataset, 0), [])
        assert "ndcl10" in report.figures and "NDCL@10" in page(report)
        return gate.losses(report.comparisons, report.ranked_by)

    (loss,) = losses("bcde", "bdec")
    assert loss.startswith("At keeping disliked restaurants out of lists, it is worse than v1: NDCL@10 0.631")
    assert losses("bdec", "bcde") == losses("bdce", "debc") == []


def test_a_closed_restaurant_counts_in_nobodys_lists():
    known = [(f"u{n}", place, 5) for n in range(3) for place in "ab"] + [("ana", "c", 5)]
    exam = exam_of(known, [("ana", "a", 5), ("ana", "b", 5)], "abcd", closed=[True, False, False, False])
    report = report_on(exam, baselines.POPULAR.answers(exam))
    assert report.figures["ndcg10"] == 1
