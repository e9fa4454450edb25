"""Embedding on a real cluster of two nodes."""

import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest

import megusta
from megusta_embeddings import cluster
from megusta_embeddings.cache import embed_photos
from megusta_embeddings.encoder import Encoder
from megusta_embeddings.files import photo_files
from megusta_training.encoders import exported


@pytest.mark.slow
def test_the_command_gives_the_same_vectors_and_names_a_bad_photo(nodes, village, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for number, path in enumerate(photo_files(village / "photos")[:4]):
        shutil.copy(path, photos / f"{number}.jpg")
    local = embed_photos(photo_files(photos), exported(), None)
    (photos / "broken.jpg").write_text("junk")
    command = ["embed", photos, "--out", tmp_path / "vectors.npz", "--ray", nodes.address]
    done = subprocess.run([sys.executable, "-m", "megusta", *command], capture_output=True, text=True)
    assert "which has 2 CPUs" in done.stderr and "broken.jpg: not a whole JPEG" in done.stderr
    assert "Traceback" not in done.stderr
    with np.load(tmp_path / "vectors.npz") as arrays:
        assert np.array_equal(arrays["vectors"], local.vectors)


@pytest.mark.slow
def test_killed_workers_and_a_killed_node_lose_nothing(nodes, village, tmp_path, monkeypatch):
    paths, cache, killed = photo_files(village / "photos"), tmp_path / "cache", []
    encoder = exported("resnet50")  # which each new worker loads four times as fast as the default
    local = embed_photos(paths, encoder, None)
    monkeypatch.setattr(Encoder, "embed_pictures", None)  # so whatever comes back was made by a worker
    monkeypatch.setattr("megusta_embeddings.cache.MOST_REMOTE", 3)
    monkeypatch.setattr("megusta_embeddings.remote.BATCH_PHOTOS", 2)

    class Sabotaged(list):
        def __iter__(self):
            yield from self[:28]
            killed.append(nodes.kill_workers())
            yield from self[28:36]
            nodes.replace_second()
            yield from self[36:]

    with cluster.use_cluster(nodes.address):
        embedded = embed_photos(Sabotaged(paths), encoder, cache)
    assert killed[0] and embedded.digests == local.digests
    assert np.array_equal(embedded.vectors, local.vectors)
    assert np.array_equal(embed_photos(paths, encoder, cache).vectors, local.vectors)


@pytest.mark.slow
def test_a_node_with_another_release_is_refused(nodes, monkeypatch):
    with cluster.use_cluster(nodes.address):
        monkeypatch.setattr(cluster, "_release", lambda: "0.0.1")
        with pytest.raises(megusta.MegustaError, match=r"Install 0\.0\.1 on every node"):
            cluster.current().start(abs, -1)()


@pytest.mark.parametrize("address", ["", "local", "127.0.0.1", "ray://127.0.0.1:1", "127.0.0.1:port"])
def test_what_is_not_an_address_is_refused(village, tmp_path, address):
    with pytest.raises(megusta.MegustaError, match=r"Cannot use the Ray cluster.*(HOST:PORT|Port)"):
        megusta.train(village, tmp_path / "home", ray=address)
    assert not (tmp_path / "home").exists()


def test_an_address_where_nothing_listens_is_refused(village, tmp_path):
    with socket.socket() as ours, pytest.raises(megusta.MegustaError, match="Connection refused"):
        ours.bind(("127.0.0.1", 0))
        megusta.train(village, tmp_path / "home", ray=f"127.0.0.1:{ours.getsockname()[1]}")


def test_without_the_extra_it_says_what_to_install(village, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(megusta.MegustaError, match=r"Ray is not installed.*\[ray\]"):
        megusta.train(village, tmp_path / "home", ray="auto")
