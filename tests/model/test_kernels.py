"""The compiled loops that signals and lists stand on."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from megusta_recommender.core.linalg import top_k

VALUES = st.floats(width=32, allow_nan=False) | st.sampled_from([0, 1, -np.inf])


@given(st.lists(VALUES, max_size=80), st.integers(0, 100))
def test_the_largest_are_those_that_a_stable_sort_puts_first(values, count):
    values = np.array(values, np.float32)
    order = np.argsort(-values, kind="stable")
    assert top_k(values, count).tolist() == order[values[order] > -np.inf][:count].tolist()


def test_a_million_ties_are_not_all_compared_with_each_other():
    assert top_k(np.ones(1_000_000, np.float32), 3).tolist() == [0, 1, 2]


@pytest.mark.parametrize("values", [np.zeros(4), np.zeros(8, np.float32)[::2], np.zeros(4, np.int32)])
def test_another_kind_of_array_is_refused_and_not_compiled_for(values):
    with pytest.raises(TypeError, match="No matching definition"):
        top_k(values, 1)


@pytest.mark.slow
def test_cached_kernels_are_loaded_without_the_compiler():
    """Setting it up imports all that Numba can compile, such as NumPy's generators, which no kernel uses."""
    program = (
        "import sys, megusta_recommender.api.recommender; from megusta_recommender.core import kernels;"
        "kernels.compile_all(); print('numba.np.random.generator_core' in sys.modules)"
    )
    _, second = (subprocess.check_output([sys.executable, "-c", program], text=True) for _ in range(2))
    assert second.strip() == "False"


def test_a_kernel_runs_where_no_cache_can_be_kept(tmp_path):
    (tmp_path / "file").touch()
    nowhere = {
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    program = (
        "import numpy as np; from megusta_recommender.ranking.ranker import sigmoid;"
        "print(sigmoid(np.zeros((1, 1, 1), 'f'), 1.0, 0.0), sigmoid.compile().stats.cache_path)"
    )
    said = subprocess.check_output([sys.executable, "-c", program], env=os.environ | nowhere, text=True)
    assert said.split() == ["[[0.5]]", "None"]
