"""Sets of rows, inverted lists and sparse values, against masks and dense arrays."""

import numpy as np
import pytest

from megusta_recommender.core import row_sets
from megusta_recommender.core.row_sets import InvertedLists, RowSet
from megusta_recommender.core.row_values import RowValues
from megusta_recommender.core.scratch import Scratch

SIZES = [0, 1, 63, 64, 65, 1000]


def assert_holds(found, mask):
    assert found.mask().tolist() == mask.tolist() and found.count() == mask.sum()
    assert found.rows().tolist() == np.flatnonzero(mask).tolist()
    assert found.holds(np.arange(-1, len(mask) + 1)).tolist() == [False, *mask, False]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("share", [0, 0.05, 0.5, 1])
def test_a_set_does_what_a_mask_does(size, share):
    rng = np.random.default_rng(size)
    first, second = rng.random(size) < share, rng.random(size) < 0.5
    one, other = RowSet.of_mask(first), RowSet.of(np.flatnonzero(second), size)
    assert_holds(one & other, first & second)
    assert_holds(one | other, first | second)
    assert_holds(one - other, first & ~second)
    assert_holds(RowSet.everything(size) - one, ~first)
    assert_holds(one.without([-1, *np.flatnonzero(second)]), first & ~second)
    assert_holds(one.grown_to(size + 70), np.append(first, [True] * 70))
    rows, members = rng.permutation(size + 70)[:60].astype(np.int32), rng.random(60) < 0.5
    changed = np.append(first, [False] * 70)
    changed[rows] = members
    assert_holds(one.with_changes(rows, RowSet.of_mask(members), size + 70), changed)
    assert_holds(one, first)


@pytest.mark.parametrize("size", SIZES)
def test_inverted_lists_find_the_rows_with_a_label(size):
    rng = np.random.default_rng(size)
    labels, rows = rng.integers(-3, 9, 2 * size) * 2**50, rng.integers(max(size, 1), size=2 * size)
    lists = InvertedLists(labels, size, rows)
    for label in np.arange(-4, 10) * 2**50:
        assert_holds(lists.with_label(label), np.isin(np.arange(size), rows[labels == label]))
    assert_holds(
        InvertedLists(labels[:size], size).with_any([0, 1, 2**51]), np.isin(labels[:size], [0, 2**51])
    )


def test_a_cache_of_sets_keeps_fewer_of_larger_ones():
    size = 8 * row_sets.CACHE_BYTES // 3
    cached = row_sets.cached_sets(lambda row: RowSet.of([row], size), size)
    first = cached(0)
    assert cached(0) is first
    assert [cached(row).rows().item() for row in range(1, 6)] == [1, 2, 3, 4, 5]
    assert cached(0) is not first


def test_rows_without_a_value_have_the_default():
    assert RowValues({9: 2, 4: 0.5}, 1.0).take(np.array([4, -1, 9, 5, 10])).tolist() == [0.5, 1, 2, 1, 1]
    assert RowValues({}, 3.0).take(np.array([0])).tolist() == [3]


def test_scratch_is_lent_again_but_not_while_in_use_or_after_a_failure():
    def failing(zeros):
        zeros[0] = 1
        raise KeyError

    scratch = Scratch(np.float32)
    first = scratch.call(lambda zeros: zeros, 10)
    outer, inner = scratch.call(lambda zeros: (zeros, scratch.call(lambda other: other, 10)), 10)
    assert outer is first and inner is not first
    with pytest.raises(KeyError):
        scratch.call(failing, 10)
    assert not scratch.call(np.any, 10) and scratch.call(len, 100) >= 100
