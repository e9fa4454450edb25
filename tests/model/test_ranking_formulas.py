"""The ranking stage's kernels against their formulas in plain NumPy."""

import numpy as np
import pytest
from scipy.special import expit

from megusta_recommender.ranking.dislikes import charged_relevance, of_disliked_chain
from megusta_recommender.ranking.model import _most_relevant
from megusta_recommender.ranking.ranker import Calibration


@pytest.fixture
def logits(candidates):
    logits = np.random.default_rng(0).normal(0, 5, (*candidates.shape, 1)).astype(np.float32)
    logits[:, :2, 0] = -1e4, 1e4
    return logits


def test_the_score_is_a_sigmoid_of_the_calibrated_logit_and_never_zero(logits):
    score = Calibration(0.7, -0.4, 0.5).score(logits)
    np.testing.assert_allclose(score, expit(0.7 * logits[..., 0] - 0.4), rtol=1e-5, atol=1e-30)
    assert score.min() > 0


@pytest.mark.parametrize("cost", [0.0, 0.6, 10.0])
def test_relevance_is_charged_for_the_odds_of_a_dislike_and_never_zero(logits, cost):
    score = np.random.default_rng(1).random(logits.shape[:2], np.float32)
    score[0], score[1], score[2] = np.nan, 1e-30, 1
    charge = np.nan_to_num(np.minimum(cost * (1 - score.astype(float)) / score, 30))
    relevance = charged_relevance(logits, score, cost)
    np.testing.assert_allclose(relevance, expit(logits[..., 0]) * np.exp(-charge), rtol=1e-4, atol=1e-20)
    assert relevance.min() > 0


def test_a_chain_is_disliked_if_every_review_of_it_is_a_dislike_and_so_is_any_disliked_branch(
    query, catalogue, candidates
):
    histories, chain = query.histories, catalogue.chain
    found = of_disliked_chain(
        histories.offsets, histories.restaurant, histories.centred_rating, chain, candidates
    )
    for (_, person), rows, disliked in zip(query.chunks(1), candidates, found, strict=True):
        visited, rating = person.histories.restaurant[:, None], person.histories.centred_rating[:, None]
        same = (visited == rows) | ((chain[visited] == chain[rows]) & (chain[rows] >= 0))
        expected = same.any(axis=0) & (~same | (rating < 0)).all(axis=0) & (rows >= 0)
        expected |= ((visited == rows) & (rating < 0)).any(axis=0)
        np.testing.assert_array_equal(disliked, expected)
    assert found[chain[candidates] >= 0].any() and found[chain[candidates] < 0].any()


@pytest.mark.parametrize("count", [1, 10, 58, 100])
def test_the_most_relevant_come_first_with_their_figures_and_padding_last(candidates, count):
    score, relevance = np.random.default_rng(0).integers(20, size=(2, *candidates.shape)).astype(np.float32)
    order = np.lexsort((-relevance, candidates < 0))[:, :count]
    expected = [np.take_along_axis(each, order, axis=1) for each in (candidates, score, relevance)]
    rows, *figures = _most_relevant(candidates, score, relevance, count)
    np.testing.assert_array_equal(rows, expected[0])
    np.testing.assert_array_equal(np.array(figures)[:, rows >= 0], np.array(expected[1:])[:, rows >= 0])
