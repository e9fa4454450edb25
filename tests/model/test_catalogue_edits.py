"""An edited catalogue: what it holds, what it leaves alone, and what it costs."""

import shutil
import sys
from dataclasses import asdict

import numpy as np
import psutil
import pytest

from megusta_recommender.core.catalogue import Catalogue
from tests.model.conftest import random_catalogue


@pytest.mark.parametrize("is_loaded", [True, False])
def test_each_edit_gives_a_catalogue_of_its_own(tmp_path, is_loaded):
    rng = np.random.default_rng(0)
    catalogue = random_catalogue(rng, rng.integers(4, size=300))
    history = [(catalogue, asdict(catalogue))]
    if is_loaded:
        catalogue.save(tmp_path / "saved")
        history = [(Catalogue.load(tmp_path / "saved"), history[0][1])]
        shutil.rmtree(tmp_path / "saved")  # as an erasure does
    for _ in range(20):
        before, columns = history[rng.integers(len(history))]
        added = len(before) + np.arange(rng.choice([0, 1, 200]))
        rows = np.append(rng.permutation(len(before))[: rng.integers(5)], added)
        content = random_catalogue(rng, rng.integers(4, size=len(rows)))
        columns = {
            name: np.resize(own, (len(own) + len(added), *own.shape[1:])) for name, own in columns.items()
        }
        for name, values in asdict(content).items():
            columns[name][rows] = values
        history.append((before.with_rows(rows, content), columns))
    for catalogue, columns in history:
        for name, expected in columns.items():
            np.testing.assert_array_equal(getattr(catalogue, name), expected)
        chains = rng.integers(150, size=40)
        assert catalogue.branches(chains).mask().tolist() == np.isin(columns["chain"], chains).tolist()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says which pages are private")
def test_an_edit_copies_only_its_own_pages_and_leaves_the_file_alone(tmp_path):
    def blank(size, value):
        return Catalogue(
            np.full((size, 3), value),
            *np.full((2, size), value, np.int32),
            *np.full((2, size, 256), value, "f"),
        )

    def private_megabytes():
        return sum(each.anonymous for each in psutil.Process().memory_maps()) / 1e6

    blank(50_000, 0.0).save(tmp_path / "saved")  # 100 MB
    loaded, before = Catalogue.load(tmp_path / "saved"), private_megabytes()
    edited = loaded.with_rows(np.array([7, 30_000, 50_000]), blank(3, 1.0))
    assert edited.photo_features.sum() == edited.text_features.sum() == 3 * 256
    assert private_megabytes() - before < 20
    assert not Catalogue.load(tmp_path / "saved").photo_features.any()
