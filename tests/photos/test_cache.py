import json
import shutil

import numpy as np
import pytest

from megusta_embeddings.cache import delete_vectors, digest, embed_photos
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
def test_an_entry_wrecked_by_a_crash_is_made_again(encoder, dishes, tmp_path, wreck):
    paths = photo_files(dishes)[:1]
    first = embed_photos(paths, encoder, tmp_path / "cache")
    (entry,) = photo_files(tmp_path / "cache")
    entry.write_bytes(wreck(entry.read_bytes()))
    assert np.array_equal(embed_photos(paths, encoder, tmp_path / "cache").vectors, first.vectors)


def test_forgetting_removes_the_bytes_for_every_encoder(encoder, dishes, tmp_path):
    cache, paths = tmp_path / "cache", photo_files(dishes)[:2]
    other = variant(encoder, tmp_path / "other", key="other", margin=0.2)
    runs = [embed_photos(paths, each, cache) for each in (encoder, other)]
    assert not np.array_equal(runs[0].vectors, runs[1].vectors)
    delete_vectors(cache, iter([runs[0].digests[0], digest(b"never seen")]))
    held = b"".join(path.read_bytes() for path in cache.rglob("*") if path.is_file())
    assert [[vector.tobytes() in held for vector in run.vectors] for run in runs] == [[False, True]] * 2


def test_a_photo_erased_while_it_is_embedded_leaves_no_vector(encoder, dishes, tmp_path):
    path = photo_files(dishes)[0]

    class Overtaken(Encoder):
        def embed_pictures(self, pictures):
            delete_vectors(tmp_path / "cache", [digest(path.read_bytes())])
            path.unlink()
            return super().embed_pictures(pictures)

    embed_photos([path], Overtaken(encoder.folder), tmp_path / "cache")
    assert photo_files(tmp_path / "cache") == []
