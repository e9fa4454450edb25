import faiss
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from megusta_common.errors import MegustaError
from megusta_embeddings import inverted
from megusta_embeddings.index import PhotoIndex

RANDOM = np.random.default_rng(0)
POINTS = RANDOM.normal(size=(40, 24))[RANDOM.integers(40, size=5200)] + RANDOM.normal(size=(5200, 24))
POINTS /= np.linalg.norm(POINTS, axis=1, keepdims=True)
VECTORS, QUERIES = POINTS[:5000], POINTS[5000:]


class StandInGpu:
    """With a GPU index's limits: it takes no filter, and finds 2,048 rows at most."""

    searches = 0

    def __init__(self, index):
        self.copy, self.nprobe = faiss.deserialize_index(faiss.serialize_index(index)), 1

    def search(self, queries, count):
        assert max(count, self.nprobe) <= 2048
        StandInGpu.searches += 1
        return self.copy.search(queries, count, params=faiss.SearchParametersIVF(nprobe=self.nprobe))


def to_stand_in(index, ngpu):
    return StandInGpu(index) if index.ntotal else faiss.clone_index(index)


@pytest.fixture(scope="module", params=["exact", "approximate", "on a GPU", "narrowed", "narrowed on a GPU"])
def index(request, tmp_path_factory):
    path, on_gpu = tmp_path_factory.mktemp("index") / "photos.faiss", "GPU" in request.param
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inverted, "PROJECTED_WIDTH", 16 if "narrowed" in request.param else 24)
        patch.setattr(faiss, "get_num_gpus", lambda: int(on_gpu))
        patch.setattr(faiss, "index_cpu_to_all_gpus", to_stand_in)
        PhotoIndex.build(VECTORS * 7, exact_up_to=VECTORS.size if request.param == "exact" else 0).save(path)
        loaded, before = PhotoIndex.load(path), StandInGpu.searches
        loaded.search(QUERIES[:1], 1)
    assert StandInGpu.searches - before == on_gpu
    return loaded


@pytest.mark.parametrize("share", [1, 0.3, 0.01])
def test_the_nearest_are_found(index, share):
    allowed = np.random.default_rng(1).random(len(VECTORS)) < share
    truth = np.argsort(-np.where(allowed, QUERIES @ VECTORS.T, -2), axis=1)[:, :10]
    rows, _ = index.search(QUERIES, 10, None if share == 1 else allowed)
    assert np.mean([np.isin(true, found) for true, found in zip(truth, rows, strict=True)]) >= 0.95


def test_a_new_photo_finds_its_nearest_where_each_indexed_one_has_near_copies(monkeypatch):
    monkeypatch.setattr(inverted, "PROJECTED_WIDTH", 23)
    rng = np.random.default_rng(2)
    vectors = rng.normal(size=(400, 24)).repeat(12, axis=0) + rng.normal(0, 0.01, (4800, 24))
    truth = np.argsort(-QUERIES @ inverted.normalise(vectors).T, axis=1)[:, :10]
    rows, _ = PhotoIndex.build(vectors, exact_up_to=0).search(QUERIES, 10)
    assert np.mean([np.isin(true, found) for true, found in zip(truth, rows, strict=True)]) >= 0.95


@given(count=st.integers(0, 6000), eligible=st.integers(0, 5000), query=st.integers(0, 199))
def test_a_filter_still_fills_even_if_it_allows_only_the_farthest(index, count, eligible, query):
    true = VECTORS @ QUERIES[query]
    allowed = true.argsort().argsort() < eligible
    (rows,), (cosines,) = index.search(QUERIES[[query]] * 3, count, allowed)
    assert len(set(rows)) == len(rows) == min(count, eligible)
    assert (rows >= 0).all() and allowed[rows].all() and (np.diff(cosines) <= 0).all()
    np.testing.assert_allclose(cosines, true[rows], atol=1e-3)


def test_a_gpu_without_room_leaves_it_to_the_cpu(monkeypatch):
    def full(index, ngpu):
        raise RuntimeError("out of memory")

    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 1)
    monkeypatch.setattr(faiss, "index_cpu_to_all_gpus", full)
    assert PhotoIndex.build(VECTORS[:500], exact_up_to=0).search(VECTORS[[7]], 1)[0][0].tolist() == [7]


def test_nan_is_refused(index):
    spoilt = np.full((1, 24), np.nan)
    with pytest.raises(MegustaError, match="NaN"):
        index.search(spoilt, 5)
    with pytest.raises(MegustaError, match="NaN"):
        PhotoIndex.build(spoilt)


def test_zero_vectors_and_an_empty_index(tmp_path):
    assert PhotoIndex.build(np.zeros((2, 4))).search(np.zeros((1, 4)), 5)[1][0].tolist() == [0, 0]
    PhotoIndex.build(np.zeros((0, 4))).save(tmp_path / "empty")
    assert len(PhotoIndex.load(tmp_path / "empty").search(np.ones((1, 4)), 5)[0][0]) == 0


def test_building_is_deterministic(tmp_path):
    for name in ("first", "second"):
        PhotoIndex.build(VECTORS, exact_up_to=0).save(tmp_path / name)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
