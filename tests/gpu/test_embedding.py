"""What changes where there is a GPU, with the CPU running the code that is meant for one."""

import numpy as np
import pytest

from megusta_common.errors import MegustaError
from megusta_embeddings.cache import embed_photos
from megusta_embeddings.encoder import Encoder
from megusta_embeddings.files import photo_files
from megusta_recommender.data.reader import read_data
from megusta_recommender.registry.home import Home
from megusta_training import encoders
from megusta_training.encoders import gpu_encoder
from megusta_training.finetuning.settings import FinetuningSettings, batch_size, photo_limit
from megusta_training.photo_embedding import EmbeddedData
from megusta_training.settings import Settings

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("tiny_cnn")]


@pytest.fixture(autouse=True)
def few_photos_suffice(monkeypatch):
    monkeypatch.setattr(gpu_encoder, "FEWEST_PHOTOS", 100)


@pytest.mark.both_backends
def test_photos_and_their_copies_are_embedded_by_keras_as_the_export_would(
    colours, as_on_a_gpu, tmp_path, monkeypatch
):
    dataset, settings = read_data(colours)[0], Settings(encoder="resnet50", augment="minority")
    cpu = EmbeddedData.of(dataset, Home(tmp_path / "cpu"), settings)
    as_on_a_gpu()
    monkeypatch.setattr(Encoder, "_compile", None)  # so the export cannot run
    ours = EmbeddedData.of(dataset, home := Home(tmp_path / "gpu"), settings)
    np.testing.assert_allclose(ours.embedded.vectors, cpu.embedded.vectors, atol=0.005)
    copies = [each.training_set.augmented.vectors for each in (ours, cpu)]
    np.testing.assert_allclose(*copies, atol=0.005)
    cached = embed_photos(dataset.photos.paths, cpu.encoder, home.vector_cache)
    assert np.array_equal(cached.vectors, ours.embedded.vectors)


def test_a_damaged_photo_shifts_no_other_in_its_batch(colours, as_on_a_gpu, tmp_path):
    paths, encoder = photo_files(colours / "photos"), encoders.exported("resnet50")
    (broken := tmp_path / "broken.jpg").write_text("junk")
    as_on_a_gpu()
    embedded = embed_photos([*paths[:5], broken, *paths[5:]], gpu_encoder.accelerated(encoder, 161), None)
    assert np.flatnonzero(~embedded.readable).tolist() == [5]
    np.testing.assert_allclose(embedded.vectors, embed_photos(paths, encoder, None).vectors, atol=0.005)


def test_without_the_pretrained_weights_the_export_embeds(colours, as_on_a_gpu, monkeypatch, caplog):
    def offline(name):
        raise MegustaError("No weights.")

    paths, encoder = photo_files(colours / "photos"), encoders.exported("resnet50")
    as_on_a_gpu()
    monkeypatch.setattr(encoders, "network", offline)
    embedded = embed_photos(paths, gpu_encoder.accelerated(encoder, len(paths)), None)
    assert np.array_equal(embedded.vectors, embed_photos(paths, encoder, None).vectors)
    assert caplog.text.count("embedded on the CPU") == 1


def test_a_gpu_takes_more_photos_and_its_batches_grow_with_them(as_on_a_gpu):
    def sizes(**settings):
        chosen = FinetuningSettings(**settings)
        return photo_limit(chosen), [batch_size(chosen, photos) for photos in (100, 2000, 4000, 20_000)]

    assert sizes() == (2000, [16] * 4)
    as_on_a_gpu()
    assert sizes() == (20_000, [16, 16, 32, 64])
    assert sizes(most_photos=500, batch=8) == (500, [8] * 4)
