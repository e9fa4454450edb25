import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from megusta_embeddings.files import photo_files
from megusta_recommender.registry.home import Home

pytestmark = pytest.mark.slow


def embed(*arguments):
    command = [Path(sys.executable).with_name("megusta"), "embed", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_a_folder_as_people_have_them(encoder, dishes, tmp_path):
    shutil.copy(photo_files(dishes)[0], dishes / "AÑO 1.JPG")
    (dishes / "loop").symlink_to(dishes)
    photos = [path for path in dishes.rglob("*.*") if path.is_file()]
    (dishes / "__MACOSX").mkdir()
    for junk in (".DS_Store", "Thumbs.db", "._p1.jpg", "__MACOSX/p1.jpg", "broken.jpg"):
        (dishes / junk).write_text("junk")
    done = embed(dishes, "--out", tmp_path / "new" / "vectors.npz")
    assert done.returncode == 0 and done.stderr.count("Skipped") == 1 and "broken.jpg" in done.stderr
    with np.load(tmp_path / "new" / "vectors.npz") as arrays:
        assert arrays["paths"].tolist() == [str(path) for path in sorted(photos)]
        assert np.array_equal(
            arrays["vectors"], [encoder.embed(path.read_bytes()) for path in sorted(photos)]
        )


def test_one_photo_with_a_homes_encoder(dishes, trained_home, tmp_path):
    photo, encoder = photo_files(dishes)[0], Home(trained_home).current().encoder
    assert embed(photo, "--home", trained_home, "--out", tmp_path / "one.npz").returncode == 0
    with np.load(tmp_path / "one.npz") as arrays:
        assert np.array_equal(arrays["vectors"], [encoder.embed(photo.read_bytes())])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        (".DS_Store", [], "no photos in"),
        ("broken.jpg", [], "could be read"),
        ("broken.jpg", ["--encoder", "nope"], "no encoder called 'nope'"),
        ("broken.jpg", ["--encoder", "resnet50", "--home", "home"], "not both"),
    ],
)
def test_a_failure_is_explained_and_keeps_the_earlier_file(encoder, tmp_path, name, options, message):
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / name).write_text("junk")
    (tmp_path / "out.npz").write_text("earlier")
    done = embed(tmp_path / "photos", "--out", tmp_path / "out.npz", *options)
    assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr
    assert (tmp_path / "out.npz").read_text() == "earlier"
