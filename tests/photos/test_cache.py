import json
import shutil

import numpy as np
import pytest

from megusta_embeddings.cache import delete_vectors, digest, embed_photos, vector_packs
from megusta_embeddings.encoder import Encoder
from megusta_embeddings.files import photo_files
from megusta_training.encoders import exported


@pytest.fixture(scope="module")
def encoder():
    """These tests load it many times, which takes the default encoder seconds."""
    return exported("resnet50")


def variant(encoder, folder, **changes):
    shutil.copytree(encoder.folder, folder)
    spec = folder / "encoder.json"
    spec.write_text(json.dumps(json.loads(spec.read_text()) | changes))
    return Encoder(folder)


def test_cached_and_fresh_vectors_are_identical_and_need_no_model(encoder, dishes, tmp_path):
    paths = photo_files(dishes)
    first = embed_photos(paths, encoder, tmp_path / "cache")
    hollow = variant(encoder, tmp_path / "hollow")
    (hollow.folder / "encoder.bin").unlink()
    renamed = [path.rename(path.with_name(f"moved-{path.name}")) for path in paths]
    again = embed_photos(renamed, hollow, tmp_path / "cache")
    assert again.digests == first.digests == [digest(path.read_bytes()) for path in renamed]
    assert np.array_equal(again.vectors, first.vectors)
    assert np.array_equal(again.vectors, [encoder.embed(path.read_bytes()) for path in renamed])


def test_unreadable_photos_are_named_and_skipped(encoder, dishes, caplog):
    good = photo_files(dishes)[0]
    (dishes / "cut.jpg").write_bytes(good.read_bytes()[:2000])
    embedded = embed_photos([dishes / "cut.jpg", good, dishes / "gone.jpg", dishes, good], encoder, None)
    assert embedded.readable.tolist() == [False, True, False, False, True]
    assert np.array_equal(embedded.vectors, [encoder.embed(good.read_bytes())] * 2)
    assert "cut.jpg: the photo is damaged" in caplog.text and "gone.jpg: no such file" in caplog.text


def test_no_photos_give_no_vectors(encoder):
    assert embed_photos([], encoder, None).vectors.shape == (0, 2048)


@pytest.mark.parametrize("wreck", [lambda data: data[:100], lambda data: bytes(len(data))])
def test_a_cache_of_files_is_packed_and_a_wrecked_one_made_again(encoder, dishes, tmp_path, wreck):
    cache, paths = tmp_path / "cache", photo_files(dishes)[:2]
    first = embed_photos(paths, encoder, None)
    planted = np.ones(encoder.width, "<f2")
    for name, content in zip(first.digests, (wreck(planted.tobytes()), planted.tobytes()), strict=True):
        (cache / encoder.key / name[:2]).mkdir(parents=True, exist_ok=True)
        (cache / encoder.key / name[:2] / name).write_bytes(content)
    assert np.array_equal(embed_photos(paths, encoder, cache).vectors, [first.vectors[0], planted])
    assert vector_packs(cache)[0].get(first.digests[0]) == first.vectors[0].tobytes()
    assert not list(cache.glob("*/*/*"))


def test_forgetting_removes_the_bytes_for_every_encoder(encoder, dishes, tmp_path):
    cache, paths = tmp_path / "cache", photo_files(dishes)[:2]
    other = variant(encoder, tmp_path / "other", key="other", margin=0.2)
    runs = [embed_photos(paths, each, cache) for each in (encoder, other)]
    assert not np.array_equal(runs[0].vectors, runs[1].vectors)
    delete_vectors(cache, [runs[0].digests[0], digest(b"never seen")])
    held = b"".join(path.read_bytes() for path in cache.rglob("*") if path.is_file())
    assert [[vector.tobytes()[-400:] in held for vector in run.vectors] for run in runs] == [
        [False, True]
    ] * 2


def test_a_photo_erased_while_it_is_embedded_leaves_no_vector(encoder, dishes, tmp_path):
    path = photo_files(dishes)[0]

    class Overtaken(Encoder):
        def embed_pictures(self, pictures):
            delete_vectors(tmp_path / "cache", [digest(path.read_bytes())])
            path.unlink()
            return super().embed_pictures(pictures)

    embed_photos([path], Overtaken(encoder.folder), tmp_path / "cache")
    assert not any(list(pack.digests()) for pack in vector_packs(tmp_path / "cache"))
