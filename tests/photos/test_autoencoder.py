import base64
import io
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from megusta.commands.embed import app
from megusta_common.errors import MegustaError
from megusta_embeddings.files import photo_files
from megusta_recommender.data.reader import read_data
from megusta_recommender.registry.home import Home
from megusta_training.encoders.learned import TrainingLog, load_network, save_weights
from megusta_training.evaluation.photo_report import reconstructions
from megusta_training.finetuning import encoder_cache
from megusta_training.photo_embedding import EmbeddedData
from megusta_training.settings import Settings


@pytest.mark.slow
def test_it_learns_the_photos_and_its_export_is_its_encoder_half(colours, tmp_path):
    dataset, home = read_data(colours)[0], Home(tmp_path)
    quick = {"code": 32, "epochs": 3, "batch": 8, "most_photos": 40}
    embedded = EmbeddedData.of(dataset, home, Settings.read(None, encoder="autoencoder", autoencoder=quick))
    encoder, paths = embedded.encoder, dataset.photos.paths
    losses = TrainingLog.read(encoder.folder).losses
    assert min(losses) < losses[0] / 2 and embedded.embedded.vectors.shape == (160, 32)
    pictures = np.array([encoder.spec.pixels(path.read_bytes()) for path in paths[:4]], np.float32)
    assert np.allclose(embedded.embedded.vectors[:4], load_network(encoder)(pictures), atol=0.01)

    sheet = Image.open(io.BytesIO(base64.b64decode(reconstructions(encoder, paths, 0).partition(",")[2])))
    photos, rebuilt = np.split(np.asarray(sheet, float), 2)
    assert np.abs(photos - rebuilt).mean() < 0.7 * np.abs(photos - rebuilt[:, ::-1]).mean()


@pytest.mark.parametrize("filters", [(8, 8, 8, 8), (4, 12, 6)])
def test_a_stored_one_is_loaded_with_its_own_layer_sizes(tmp_path, filters):
    from megusta_training.encoders.autoencoder import Autoencoder

    stored, pictures = Autoencoder.of(64, filters), np.full((1, 64, 64, 3), 200, np.float32)
    save_weights(stored.whole, tmp_path)
    loaded = Autoencoder.load(SimpleNamespace(folder=tmp_path, width=64))
    assert np.array_equal(loaded.encoder(pictures), stored.encoder(pictures))


@pytest.mark.slow
def test_embed_trains_one_on_the_photos_given(colours, tmp_path):
    photos = colours / "photos" / "r0" / photo_files(colours / "photos" / "r0")[0].parent.name
    done = CliRunner().invoke(
        app, [str(photos), "--out", str(tmp_path / "out.npz"), "--encoder", "autoencoder"]
    )
    assert done.exit_code == 0 and [each.name for each in tmp_path.iterdir()] == ["out.npz"]
    with np.load(tmp_path / "out.npz") as arrays:
        assert arrays["vectors"].shape == (1, 256) and arrays["vectors"].any()


def test_no_readable_photo_is_a_clear_error(tmp_path):
    (tmp_path / "broken.jpg").write_text("junk")
    with (
        pytest.raises(MegustaError, match="no photo could be read"),
        encoder_cache.autoencoder([tmp_path / "broken.jpg"], Home(tmp_path), Settings()),
    ):
        pass
